//! Delivery from the outbox. Each channel has a courier of its own, so a dead one delays no other.

use super::{Settings, mail, webhook, wording};
use crate::{
    api::Trial,
    head::Head,
    model::{Code, MAIL_CHANNEL, Notice, NoticeKind, OutboxMessage, Refusal, Time, units},
    sys,
};
use prometheus_client::metrics::{counter::Counter, family::Family};
use std::{collections::BTreeSet, sync::Arc, time::Duration};
use tokio::{sync::watch, time::sleep};

/// For one try, from looking up the server to its last word.
pub const PATIENCE: Duration = Duration::from_secs(20);
const LONGEST_PAUSE_SECONDS: u64 = 15 * 60;
const SECONDS_BETWEEN_SWEEPS: u64 = 3600;

pub enum Failure {
    /// Nothing gets through just now. The channel pauses, and keeps its order.
    Outage(String),
    /// This letter is to be tried later, and others may pass it.
    Deferred(String),
    Refused(String),
}

#[derive(Default)]
pub struct Couriers {
    /// There is a new letter.
    pub(super) bell: watch::Sender<()>,
    /// Ends every pause.
    hurry: watch::Sender<()>,
    pub delivered: Family<[(&'static str, String); 1], Counter>,
}

impl Couriers {
    pub fn hurry(&self) {
        self.hurry.send_replace(());
    }

    pub fn delivered_by(&self, channel: &str) -> Counter {
        self.delivered
            .get_or_create_owned(&[("channel", channel.to_string())])
    }
}

impl Failure {
    /// A server's words are as little to be trusted as a user's.
    fn text(&self) -> String {
        let (Failure::Outage(text) | Failure::Deferred(text) | Failure::Refused(text)) = self;
        wording::one_line(text.trim())
    }
}

/// The same on every try, so that a receiver can tell a repeat.
pub fn message_id(letter: &OutboxMessage) -> String {
    format!("{}.{}", letter.notice.at.0, letter.id)
}

/// In seconds: 1, 2, 4...
fn pause_after(failures: u32) -> u64 {
    2u64.saturating_pow(failures).min(LONGEST_PAUSE_SECONDS)
}

async fn send(settings: &Settings, letter: &OutboxMessage) -> Result<(), Failure> {
    let sending = async {
        match (settings.webhooks.get(&letter.channel), &settings.mail) {
            (Some(hook), _) => webhook::send(hook, letter).await,
            (None, Some(mail)) if letter.channel == MAIL_CHANNEL => mail::send(mail, letter).await,
            _ => Err(Failure::Outage(
                "the configuration no longer has this channel".into(),
            )),
        }
    };
    let silent = |_| {
        Failure::Outage(format!(
            "no answer within {}",
            units::duration(PATIENCE.as_secs())
        ))
    };
    tokio::time::timeout(PATIENCE, sending)
        .await
        .map_err(silent)?
}

/// Gives each channel that the configuration ever names a courier, and drops letters that have waited too long.
pub async fn run_couriers(head: Arc<Head>) {
    let mut config = head.current.subscribe();
    let mut staffed = BTreeSet::new();
    loop {
        let settings = config.borrow_and_update().notify.clone();
        for (channel, _) in settings.channels() {
            if staffed.insert(channel.clone()) {
                tokio::spawn(deliver(head.clone(), channel));
            }
        }
        let sweep = Duration::from_secs(SECONDS_BETWEEN_SWEEPS.min(settings.give_up_after));
        tokio::select! {
            // The new settings may be the mend.
            _ = config.changed() => head.couriers.hurry(),
            () = sleep(sweep) => give_up(&head, settings.give_up_after).await,
        }
    }
}

async fn give_up(head: &Head, seconds: u64) {
    let dropped = head.events.call(move |core| {
        core.write(|store, now| store.discard_letters(None, now.minus_seconds(seconds)))
    });
    if let Ok(count @ 1..) = dropped.await {
        let count = units::counted(count as u64, "notification");
        let wait = units::duration(seconds);
        tracing::warn!("gave up on {count}, undelivered after {wait}");
    }
}

async fn deliver(head: Arc<Head>, channel: String) {
    let mut bell = head.couriers.bell.subscribe();
    let mut hurry = head.couriers.hurry.subscribe();
    let mut outages = 0;
    loop {
        bell.mark_unchanged();
        match deliver_next(&head, &channel).await {
            Ok(due_at) => {
                outages = 0;
                let wait = due_at
                    .millis_since(sys::now())
                    .min(LONGEST_PAUSE_SECONDS * 1000);
                tokio::select! {
                    () = sleep(Duration::from_millis(wait)) => {}
                    _ = bell.changed() => {}
                    _ = hurry.changed() => {}
                }
            }
            Err(why) => {
                if outages == 0 {
                    tracing::warn!(
                        "notifications through {channel} are held up, and will be tried again: {why}"
                    );
                }
                tokio::select! {
                    () = sleep(Duration::from_secs(pause_after(outages))) => {}
                    _ = hurry.changed() => {}
                }
                outages = outages.saturating_add(1);
            }
        }
    }
}

/// Returns when to look at the outbox again, or why the channel must pause.
async fn deliver_next(head: &Head, channel: &str) -> Result<Time, String> {
    let name = channel.to_string();
    let next = head
        .readers
        .read(move |store| Ok(store.next_letter(&name)?))
        .await
        .map_err(|why| why.to_string())?;
    let Some(letter) = next else {
        return Ok(Time::MAX);
    };
    if let Some(due_at) = letter.due_at.filter(|&due_at| due_at > sys::now()) {
        return Ok(due_at);
    }
    let settings = head.current.borrow().notify.clone();
    let failure = send(&settings, &letter).await.err();
    let due_at = match &failure {
        None => {
            head.couriers.delivered_by(channel).inc();
            None
        }
        Some(Failure::Outage(_)) => letter.due_at,
        Some(Failure::Deferred(_)) => Some(sys::now().plus_seconds(pause_after(letter.tries))),
        Some(Failure::Refused(_)) => None,
    };
    let id = letter.id;
    let error = failure.as_ref().map(Failure::text);
    let settled = head.events.call(move |core| {
        core.write(|store, _| {
            error.map_or_else(
                || store.remove_letter(id),
                |why| store.note_failed_try(id, due_at, &why),
            )
        })
    });
    settled.await.map_err(|why| why.to_string())?;
    match failure {
        Some(outage @ Failure::Outage(_)) => return Err(outage.text()),
        Some(failure) if letter.tries == 0 || due_at.is_none() => {
            tracing::warn!(
                "{channel} did not take {:?}: {}",
                letter.notice.summary,
                failure.text()
            );
        }
        _ => {}
    }
    Ok(Time::default())
}

/// Sends a test through one channel or all, past the outbox, and says how each fared.
pub async fn try_out(
    head: &Head,
    by: &str,
    only: Option<&str>,
    to: Option<&str>,
) -> Result<Vec<Trial>, Refusal> {
    let settings = head.current.borrow().notify.clone();
    let mut channels: Vec<String> = settings
        .channels()
        .into_iter()
        .map(|(name, _)| name)
        .collect();
    channels.retain(|name| only.is_none_or(|only| only == name));
    let mail = settings
        .mail
        .as_ref()
        .filter(|_| channels.iter().any(|name| name == MAIL_CHANNEL));
    if channels.is_empty() {
        let what = only.map_or("no mail and no webhook".to_string(), |name| {
            format!("no channel {name:.64?}")
        });
        return Err(Code::NotFound.because(format!(
            "the head has {what}; add [mail] or [webhooks.NAME], and reload"
        )));
    }
    let nobody = |_| {
        Refusal::invalid("to: no address is known for you; name one, as with --to ada@example.org")
    };
    let addresses = match (mail, to) {
        (Some(mail), Some(to)) => mail
            .addresses_of(to)
            .map_err(|why| Refusal::invalid(format!("to: {why:.300}")))?,
        (Some(mail), None) if mail.admins.is_empty() => mail.addresses_of(by).map_err(nobody)?,
        (Some(mail), None) => mail.admins.clone(),
        (None, Some(_)) => return Err(Refusal::invalid("to: no mail is being tried; remove it")),
        (None, None) => Vec::new(),
    };
    let notice = Notice {
        event: NoticeKind::Test,
        at: sys::now(),
        cluster: head.cluster_name().to_string(),
        summary: format!("{by} is trying out notifications"),
        details: vec!["Nothing needs doing.".to_string()],
        job: None,
        node: None,
    };
    let mails = addresses
        .iter()
        .map(|address| (MAIL_CHANNEL.to_string(), Some(address.to_string())));
    let hooks = channels
        .into_iter()
        .filter(|name| name != MAIL_CHANNEL)
        .map(|name| (name, None));
    let trials = mails.chain(hooks).map(async |(channel, recipient)| {
        let letter = OutboxMessage {
            id: 0,
            channel,
            recipient,
            notice: notice.clone(),
            tries: 0,
            due_at: None,
            error: None,
        };
        let error = send(&settings, &letter)
            .await
            .err()
            .map(|failure| failure.text());
        Trial {
            channel: letter.channel,
            recipient: letter.recipient,
            error,
        }
    });
    Ok(futures_util::future::join_all(trials.collect::<Vec<_>>()).await)
}
