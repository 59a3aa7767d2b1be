//! The `mail`, `webhooks` and `notify` tables of the head's file. docs/notifications.md lists their keys.

use crate::{
    head::config::values::{Words, duration},
    model::{MAIL_CHANNEL, Notice, NoticeKind, Request, State, check_name},
};
use hyper::Uri;
use lettre::{Address, message::Mailbox, transport::smtp::authentication::Credentials};
use serde::{Deserialize, Deserializer, de};
use std::{collections::BTreeMap, net::IpAddr, path::PathBuf};

const DEFAULT_SICK_AFTER: u64 = 120;
const DEFAULT_GIVE_UP_AFTER: u64 = 3 * 86_400;
const MAX_RECIPIENTS: usize = 10;
const SUBMISSION_PORT: u16 = 587;
const IMPLICIT_TLS_PORT: u16 = 465;
const PLAIN_PORT: u16 = 25;

pub struct Settings {
    pub mail: Option<Mail>,
    pub webhooks: BTreeMap<String, Webhook>,
    /// Both in seconds.
    pub sick_after: u64,
    pub give_up_after: u64,
}

pub struct Mail {
    pub route: Route,
    pub from: Mailbox,
    domain: Option<String>,
    addresses: BTreeMap<String, Address>,
    /// Who hears of sick nodes.
    pub admins: Vec<Address>,
}

pub enum Route {
    Smtp {
        host: String,
        port: u16,
        tls: Encryption,
        login: Option<Credentials>,
    },
    Sendmail(PathBuf),
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Encryption {
    Starttls,
    Implicit,
    None,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    #[serde(deserialize_with = "url")]
    pub(super) url: Uri,
    format: Option<Format>,
    #[serde(default = "troubles")]
    events: Vec<NoticeKind>,
    /// Only their jobs.
    users: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Json,
    Slack,
    Discord,
    Teams,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MailTable {
    smtp: Option<String>,
    port: Option<u16>,
    tls: Option<Encryption>,
    username: Option<String>,
    password: Option<String>,
    sendmail: Option<PathBuf>,
    from: Option<String>,
    domain: Option<String>,
    addresses: BTreeMap<String, String>,
    admins: Words,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct NotifyTable {
    #[serde(deserialize_with = "duration")]
    sick_after: Option<u64>,
    #[serde(deserialize_with = "duration")]
    give_up_after: Option<u64>,
}

fn troubles() -> Vec<NoticeKind> {
    vec![
        NoticeKind::Fail,
        NoticeKind::IdleGpu,
        NoticeKind::NodeSick,
        NoticeKind::NodeWell,
    ]
}

fn url<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Uri, D::Error> {
    let is_web = |url: &Uri| {
        matches!(url.scheme_str(), Some("http" | "https"))
            && url.host().is_some_and(|host| !host.is_empty())
    };
    let url = String::deserialize(deserializer)?
        .parse()
        .ok()
        .filter(is_web);
    url.ok_or_else(|| {
        de::Error::custom("a webhook's url begins with https:// or http://, and has no spaces")
    })
}

/// TOML's own message quotes the faulty line, and serde's the faulty value. Either can be a password or a webhook's URL.
pub fn without_secrets(text: &str, error: toml::de::Error) -> anyhow::Error {
    if !["mail", "hook", "password"]
        .iter()
        .any(|word| text.contains(word))
    {
        return error.into();
    }
    let line = error
        .span()
        .and_then(|span| text.get(..span.start))
        .map_or(1, |before| before.split('\n').count());
    match error.message().rsplit_once(", expected ") {
        Some((found, expected)) if !found.starts_with("unknown field") => {
            anyhow::anyhow!(
                "line {line}: expected {}",
                expected.replace("struct ", "a table of the keys of a ")
            )
        }
        _ => anyhow::anyhow!("line {line}: {}", error.message()),
    }
}

impl Settings {
    pub fn new(
        mail: Option<MailTable>,
        webhooks: BTreeMap<String, Webhook>,
        times: NotifyTable,
    ) -> Result<Settings, String> {
        webhooks
            .keys()
            .try_for_each(|name| check_name("webhook", name))?;
        if webhooks.contains_key(MAIL_CHANNEL) {
            return Err(format!(
                "webhooks.{MAIL_CHANNEL}: that name stands for mail itself; choose another"
            ));
        }
        Ok(Settings {
            mail: mail.map(Mail::new).transpose()?,
            webhooks,
            sick_after: times.sick_after.unwrap_or(DEFAULT_SICK_AFTER),
            give_up_after: times.give_up_after.unwrap_or(DEFAULT_GIVE_UP_AFTER).max(1),
        })
    }

    /// The name of each, and how it sends.
    pub fn channels(&self) -> Vec<(String, String)> {
        let mail = self
            .mail
            .iter()
            .map(|mail| (MAIL_CHANNEL.to_string(), mail.route.describe()));
        let via = |hook: &Webhook| match hook.format() {
            Format::Json => "JSON webhook".to_string(),
            Format::Slack => "Slack-style webhook".to_string(),
            Format::Discord => "Discord webhook".to_string(),
            Format::Teams => "Teams webhook".to_string(),
        };
        mail.chain(
            self.webhooks
                .iter()
                .map(|(name, hook)| (name.clone(), via(hook))),
        )
        .collect()
    }

    pub fn has_secrets(&self) -> bool {
        !self.webhooks.is_empty()
            || matches!(
                self.mail,
                Some(Mail {
                    route: Route::Smtp { login: Some(_), .. },
                    ..
                })
            )
    }

    /// Why the mail that a job of `user` asks for will not come.
    pub fn objection(&self, user: &str, request: &Request) -> Option<String> {
        let option = match &request.mail_user {
            _ if !request.mail_types.is_empty() => "--mail-type",
            Some(_) if self.mail.is_some() => "--mail-user",
            _ => return None,
        };
        let why = match &self.mail {
            Some(mail) => mail
                .addresses_of(request.mail_user.as_deref().unwrap_or(user))
                .err()?,
            None => {
                "this lab has no mail set up; an admin can add [mail] to the head's configuration"
                    .to_string()
            }
        };
        Some(format!("{option} has no effect: {why}"))
    }
}

impl Webhook {
    /// A service that takes only its own format gets that, unless the file names another.
    pub(super) fn format(&self) -> Format {
        let host = format!(".{}", self.url.host().unwrap_or_default());
        let is_discord = host.ends_with(".discord.com") || host.ends_with(".discordapp.com");
        let by_host =
            if host == ".hooks.slack.com" || (is_discord && self.url.path().ends_with("/slack")) {
                Format::Slack
            } else if is_discord {
                Format::Discord
            } else if host.ends_with(".webhook.office.com") {
                Format::Teams
            } else {
                Format::Json
            };
        self.format.unwrap_or(by_host)
    }

    /// Whoever asks for endings also hears of bad ones.
    pub(super) fn wants(&self, notice: &Notice) -> bool {
        let ran_out_of_time = notice.job.as_ref().is_some_and(|job| {
            job.tasks
                .as_ref()
                .map_or(job.state == State::Timeout, |tasks| {
                    tasks.of(State::Timeout) > 0
                })
        });
        let named = |kind: &NoticeKind| match (kind, notice.event) {
            (NoticeKind::End, NoticeKind::Fail) => true,
            (NoticeKind::TimeLimit, NoticeKind::Fail) => ran_out_of_time,
            (kind, event) => *kind == event,
        };
        let of_user = self
            .users
            .as_ref()
            .zip(notice.job.as_ref())
            .is_none_or(|(users, job)| users.contains(&job.user));
        of_user && self.events.iter().any(named)
    }
}

impl Mail {
    fn new(table: MailTable) -> Result<Mail, String> {
        let wrong = |key: &str, text: &str| {
            format!("mail.{key}: {text:?} is not an address like ada@example.org")
        };
        let route = Route::new(&table)?;
        if let Some(domain) = table
            .domain
            .as_ref()
            .filter(|domain| Address::new("labq", domain).is_err())
        {
            return Err(format!(
                "mail.domain: {domain:?} is not a domain like example.org"
            ));
        }
        let from = table
            .from
            .or_else(|| table.domain.as_ref().map(|domain| format!("labq@{domain}")));
        let from =
            from.ok_or("mail.from is missing; name the sender, such as \"labq@example.org\"")?;
        let from = from.parse().map_err(|_| wrong("from", &from))?;
        let mut mail = Mail {
            route,
            from,
            domain: table.domain,
            addresses: BTreeMap::new(),
            admins: Vec::new(),
        };
        for (user, address) in table.addresses {
            let address = address
                .parse()
                .map_err(|_| wrong(&format!("addresses.{user}"), &address))?;
            mail.addresses.insert(user, address);
        }
        let admins = table
            .admins
            .0
            .iter()
            .map(|admin| mail.address_of(admin).map_err(|_| wrong("admins", admin)));
        mail.admins = admins.collect::<Result<_, _>>()?;
        Ok(mail)
    }

    /// `names` are addresses or users, separated by commas.
    pub fn addresses_of(&self, names: &str) -> Result<Vec<Address>, String> {
        let mut addresses = names
            .split(',')
            .map(|name| self.address_of(name.trim()))
            .collect::<Result<Vec<_>, _>>()?;
        addresses.sort();
        addresses.dedup();
        if addresses.len() > MAX_RECIPIENTS {
            return Err(format!(
                "mail goes to at most {MAX_RECIPIENTS} addresses; name a mailing list"
            ));
        }
        Ok(addresses)
    }

    fn address_of(&self, name: &str) -> Result<Address, String> {
        let address = match (self.addresses.get(name), &self.domain) {
            (Some(address), _) => Ok(address.clone()),
            _ if name.contains('@') => name.parse(),
            (None, Some(domain)) => Address::new(name, domain),
            (None, None) => {
                return Err(format!(
                    "no address is known for {name:?}; give one with --mail-user"
                ));
            }
        };
        address.map_err(|_| format!("{name:?} is not an address like ada@example.org"))
    }
}

impl Route {
    fn new(table: &MailTable) -> Result<Route, String> {
        let login = match (&table.username, &table.password) {
            (Some(username), Some(password)) => {
                Some(Credentials::new(username.clone(), password.clone()))
            }
            (None, None) => None,
            _ => {
                return Err(
                    "mail.username and mail.password go together; give both or neither".into(),
                );
            }
        };
        let for_smtp = login.is_some() || table.port.is_some() || table.tls.is_some();
        match (&table.smtp, &table.sendmail) {
            (Some(host), None) => Route::smtp(host, table.port, table.tls, login),
            (None, Some(_)) if for_smtp => {
                Err("mail.sendmail takes no port, tls, username or password; remove them, or use mail.smtp".into())
            }
            (None, Some(program)) => Ok(Route::Sendmail(program.clone())),
            _ => Err("[mail] needs one of smtp = \"HOST\" and sendmail = \"/usr/sbin/sendmail\"".into()),
        }
    }

    fn smtp(
        host: &str,
        port: Option<u16>,
        tls: Option<Encryption>,
        login: Option<Credentials>,
    ) -> Result<Route, String> {
        let ip = host.parse::<IpAddr>().ok();
        // Not quoted, because it may be a URL with a password in it.
        if ip.is_none()
            && (host.is_empty()
                || !host
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)))
        {
            return Err(
                "mail.smtp is only a host's name, such as \"smtp.example.org\"; a port goes in mail.port".into()
            );
        }
        let on_this_box = host == "localhost" || ip.is_some_and(|ip| ip.is_loopback());
        let tls = tls.unwrap_or(match port {
            Some(IMPLICIT_TLS_PORT) => Encryption::Implicit,
            _ if on_this_box => Encryption::None,
            _ => Encryption::Starttls,
        });
        if tls == Encryption::None && login.is_some() && !on_this_box {
            return Err("mail.password would travel unencrypted; set mail.tls to \"starttls\" or \"implicit\"".into());
        }
        let port = port.unwrap_or(match tls {
            Encryption::Starttls => SUBMISSION_PORT,
            Encryption::Implicit => IMPLICIT_TLS_PORT,
            Encryption::None => PLAIN_PORT,
        });
        Ok(Route::Smtp {
            host: host.to_string(),
            port,
            tls,
            login,
        })
    }

    fn describe(&self) -> String {
        match self {
            Route::Sendmail(program) => program.display().to_string(),
            Route::Smtp {
                host, port, tls, ..
            } => {
                let tls = match tls {
                    Encryption::Starttls => "STARTTLS",
                    Encryption::Implicit => "TLS",
                    Encryption::None => "unencrypted",
                };
                format!("SMTP to {host} port {port}, {tls}")
            }
        }
    }
}
