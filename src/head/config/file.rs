//! Reads the file into a [`Config`]. An error names its line and what to change, and never quotes a secret.

use super::{
    clusters::ClusterTable,
    storage,
    values::{Words, duration, limit, nodes, size, weight},
};
use crate::{
    head::notify::{self, MailTable, NotifyTable, Webhook},
    model::{
        AccountRules, Budget, GroupRules, Partition, PlacementPolicy, Quota, Settings, UserRules,
        check_name, limits,
    },
};
use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use std::collections::BTreeSet;
use std::{
    collections::BTreeMap,
    fs,
    num::{NonZeroU16, NonZeroUsize},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};
use toml::Spanned;

const DEFAULT_LISTEN: &str = "http://127.0.0.1:7070";
const DEFAULT_KEEP_SERIES: u64 = 90 * 86_400;
const DEFAULT_KEEP_SCRIPTS: u64 = 90 * 86_400;

#[derive(Clone)]
pub struct Config {
    pub settings: Settings,
    pub admins: Vec<String>,
    pub listen: Vec<String>,
    pub allow_plain_http: bool,
    pub public_queue: bool,
    pub tls: Option<TlsFiles>,
    /// In seconds, from a job's end.
    pub keep_scripts: u64,
    pub keep_series: u64,
    pub keep_jobs: Option<u64>,
    pub notify: Arc<notify::Settings>,
    /// Something about the file that an admin should mend.
    pub warning: Option<String>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    cluster_name: Option<Spanned<String>>,
    admins: Words,
    max_jobs_per_user: Option<NonZeroUsize>,
    listen: Option<Words>,
    allow_plain_http: bool,
    public_queue: bool,
    tls: Option<TlsFiles>,
    #[serde(deserialize_with = "limit")]
    node_timeout: Option<u64>,
    #[serde(deserialize_with = "duration")]
    keep_scripts: Option<u64>,
    #[serde(deserialize_with = "duration")]
    keep_series: Option<u64>,
    #[serde(deserialize_with = "duration")]
    keep_jobs: Option<u64>,
    idle_gpus: IdleGpus,
    defaults: Defaults,
    keep_per_idle_gpu: Kept,
    scheduling: Scheduling,
    partitions: BTreeMap<Spanned<String>, PartitionTable>,
    users: BTreeMap<Spanned<String>, UserTable>,
    groups: BTreeMap<Spanned<String>, GroupTable>,
    accounts: BTreeMap<String, AccountTable>,
    mail: Option<MailTable>,
    webhooks: BTreeMap<String, Webhook>,
    notify: NotifyTable,
    areas: BTreeMap<Spanned<String>, storage::AreaTable>,
    snapshots: storage::SnapshotsTable,
    clusters: BTreeMap<Spanned<String>, ClusterTable>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct IdleGpus {
    #[serde(deserialize_with = "duration")]
    flag_after: Option<u64>,
    #[serde(deserialize_with = "duration")]
    end_after_warning: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Scheduling {
    placement: PlacementPolicy,
    #[serde(deserialize_with = "duration")]
    half_life: Option<u64>,
    #[serde(deserialize_with = "duration")]
    long_wait: Option<u64>,
    #[serde(deserialize_with = "weight")]
    gpu_weight: Option<f64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct UserTable {
    #[serde(deserialize_with = "weight")]
    weight: Option<f64>,
    max: Quota,
    budget: Option<Budget>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GroupTable {
    members: Words,
    #[serde(default, deserialize_with = "weight")]
    weight: Option<f64>,
    #[serde(default)]
    max: Quota,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AccountTable {
    users: Option<Words>,
    budget: Option<Budget>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Defaults {
    #[serde(deserialize_with = "size")]
    mem_per_cpu: Option<u64>,
    cpus_per_gpu: Option<NonZeroU16>,
    #[serde(deserialize_with = "size")]
    mem_per_gpu: Option<u64>,
    #[serde(deserialize_with = "duration")]
    kill_grace: Option<u64>,
    #[serde(deserialize_with = "duration")]
    reattach_grace: Option<u64>,
    kept_time: Option<TimeLimit>,
}

/// It has no seconds if it is `unlimited`.
#[derive(Deserialize)]
#[serde(transparent)]
struct TimeLimit(#[serde(deserialize_with = "limit")] Option<u64>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Kept {
    cpus: u16,
    #[serde(deserialize_with = "size")]
    mem: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct PartitionTable {
    default: bool,
    #[serde(deserialize_with = "nodes")]
    nodes: Option<Vec<String>>,
    #[serde(deserialize_with = "limit")]
    max_time: Option<u64>,
    #[serde(deserialize_with = "limit")]
    default_time: Option<u64>,
    priority: i32,
    users: Option<Words>,
    groups: Option<Words>,
    max: Quota,
    max_per_user: Quota,
    aliases: Words,
}

/// TOML takes the dot in a user's name, such as `ada.king`, for the start of a table.
fn explained(text: &str, error: toml::de::Error) -> anyhow::Error {
    let around = error
        .span()
        .and_then(|span| text.get(..span.start).zip(text.get(span.end..)));
    let has_split_name = around.is_some_and(|(before, after)| {
        if error.message().starts_with("unknown field") {
            let line = before.rsplit('\n').next().unwrap_or_default();
            line.trim_start().starts_with("[users.")
        } else {
            after.starts_with('.')
        }
    });
    let error = notify::without_secrets(text, error);
    if has_split_name {
        anyhow!(
            "{}; a name with a dot needs quotes, as in \"ada.king\"",
            error.to_string().trim_end()
        )
    } else {
        error
    }
}

impl Config {
    pub fn named_users(&self) -> BTreeSet<String> {
        self.admins
            .iter()
            .chain(self.settings.named_users())
            .cloned()
            .collect()
    }

    /// Without a named file, `labq.toml` in the state folder is read if it is there.
    pub fn load(named: Option<&Path>, state_dir: &Path) -> Result<Config> {
        let path = named.map_or_else(|| state_dir.join("labq.toml"), Path::to_path_buf);
        let read = || {
            if named.is_some() || path.exists() {
                fs::read_to_string(&path)
            } else {
                Ok(String::new())
            }
        };
        let text =
            read().with_context(|| format!("cannot read {} as UTF-8 text", path.display()))?;
        let mut config = Config::parse(&text).with_context(|| format!("in {}", path.display()))?;
        if config.notify.has_secrets()
            && fs::metadata(&path).is_ok_and(|file| file.permissions().mode() & 0o004 != 0)
        {
            let path = path.display();
            config.warning = Some(format!(
                "every user can read the password or webhooks in {path}; run `chmod o-r` on the file"
            ));
        }
        for warning in config.warning.iter() {
            tracing::warn!("{warning}");
        }
        Ok(config)
    }

    pub fn parse(text: &str) -> Result<Config> {
        let file: File = toml::from_str(text).map_err(|error| explained(text, error))?;
        let at = |name: &Spanned<String>, why: String| {
            anyhow!(
                "line {}: {why}",
                text[..name.span().start].split('\n').count()
            )
        };
        let mut settings = Settings::default();
        if let Some(name) = &file.cluster_name {
            check_name("cluster", name.get_ref()).map_err(|why| at(name, why))?;
            settings.cluster_name = name.get_ref().clone();
        }
        settings.memory_per_cpu_mib = file.defaults.mem_per_cpu;
        settings.kill_grace = file.defaults.kill_grace.unwrap_or(settings.kill_grace);
        settings.reattach_grace = file
            .defaults
            .reattach_grace
            .unwrap_or(settings.reattach_grace);
        if let Some(TimeLimit(seconds)) = file.defaults.kept_time {
            settings.kept_time = seconds;
        }
        settings.cpus_per_gpu = file.defaults.cpus_per_gpu.map(|cpus| cpus.get().into());
        settings.memory_per_gpu_mib = file.defaults.mem_per_gpu;
        settings.kept_cpus_per_gpu = file.keep_per_idle_gpu.cpus.into();
        settings.kept_memory_per_gpu_mib = file.keep_per_idle_gpu.mem.unwrap_or(0);
        settings.max_jobs_per_user = Some(
            file.max_jobs_per_user
                .map_or(limits::UNFINISHED_JOBS, NonZeroUsize::get),
        );
        settings.node_timeout = file.node_timeout;
        settings.idle_after = file
            .idle_gpus
            .flag_after
            .unwrap_or(settings.idle_after)
            .max(1);
        settings.idle_grace = file.idle_gpus.end_after_warning;
        let Scheduling {
            placement,
            half_life,
            long_wait,
            gpu_weight,
        } = file.scheduling;
        settings.placement = placement;
        settings.gpu_weight = gpu_weight.unwrap_or(settings.gpu_weight);
        settings.half_life = half_life.unwrap_or(settings.half_life).max(1);
        settings.long_wait = long_wait.unwrap_or(settings.long_wait);
        for (
            name,
            UserTable {
                weight,
                max,
                budget,
            },
        ) in file.users
        {
            if name.get_ref() != "*" {
                check_name("user", name.get_ref()).map_err(|why| at(&name, why))?;
            }
            settings.users.insert(
                name.into_inner(),
                UserRules {
                    weight,
                    max,
                    budget,
                },
            );
        }
        for (
            name,
            GroupTable {
                members: Words(members),
                weight,
                max,
            },
        ) in file.groups
        {
            members
                .iter()
                .try_for_each(|member| check_name("user", member))
                .map_err(|why| at(&name, why))?;
            settings.groups.insert(
                name.into_inner(),
                GroupRules {
                    members,
                    weight,
                    max,
                },
            );
        }
        file.snapshots.apply(&mut settings);
        for (name, table) in file.areas {
            table
                .add_to(&mut settings.areas, name.get_ref())
                .map_err(|why| at(&name, why))?;
        }
        for (name, table) in file.clusters {
            table
                .add_to(&mut settings, name.get_ref())
                .map_err(|why| at(&name, why))?;
        }
        for (name, AccountTable { users, budget }) in file.accounts {
            settings.accounts.insert(
                name,
                AccountRules {
                    users: users.map(|words| words.0),
                    budget,
                },
            );
        }

        let mut tables: Vec<_> = file.partitions.into_iter().collect();
        tables.sort_by_key(|(name, _)| name.span().start);
        let mut partitions: Vec<Partition> = Vec::new();
        for (name, table) in tables {
            let PartitionTable {
                default,
                nodes,
                max_time,
                default_time,
                priority,
                max,
                max_per_user,
                ..
            } = table;
            let aliases = table.aliases.0;
            check_name("partition", name.get_ref()).map_err(|why| at(&name, why))?;
            if let Some(other) = partitions.iter().find(|other| other.default && default) {
                return Err(at(
                    &name,
                    format!(
                        "{} is the default partition already; keep one `default = true`",
                        other.name
                    ),
                ));
            }
            if let Some(other) = partitions
                .iter()
                .find(|other| other.aliases.iter().any(|alias| aliases.contains(alias)))
            {
                return Err(at(
                    &name,
                    format!(
                        "{} has one of these aliases already; keep it in one place",
                        other.name
                    ),
                ));
            }
            if default_time
                .zip(max_time)
                .is_some_and(|(usual, most)| usual > most)
            {
                return Err(at(
                    &name,
                    "default_time is longer than max_time; shorten it".into(),
                ));
            }
            let mut users = table.users.map(|words| words.0);
            for group in table.groups.iter().flat_map(|words| &words.0) {
                let unknown = || {
                    at(
                        &name,
                        format!(
                            "there is no group {group:?}; add [groups.{group}] with its members"
                        ),
                    )
                };
                users.get_or_insert_default().extend(
                    settings
                        .groups
                        .get(group)
                        .ok_or_else(unknown)?
                        .members
                        .clone(),
                );
            }
            let name = name.into_inner();
            partitions.push(Partition {
                name,
                default,
                nodes,
                max_time,
                default_time,
                priority,
                users,
                max,
                max_per_user,
                aliases,
            });
        }
        if !partitions.iter().any(|partition| partition.default) {
            // Adding a partition must not move the jobs that name none.
            match partitions
                .iter_mut()
                .find(|partition| partition.name == settings.partitions[0].name)
            {
                Some(main) => main.default = true,
                None => partitions.insert(0, settings.partitions[0].clone()),
            }
        }
        Ok(Config {
            settings: Settings {
                partitions,
                ..settings
            },
            admins: file.admins.0,
            listen: file
                .listen
                .map_or_else(|| vec![DEFAULT_LISTEN.to_string()], |words| words.0),
            allow_plain_http: file.allow_plain_http,
            public_queue: file.public_queue,
            tls: file.tls,
            keep_scripts: file.keep_scripts.unwrap_or(DEFAULT_KEEP_SCRIPTS),
            keep_series: file.keep_series.unwrap_or(DEFAULT_KEEP_SERIES),
            keep_jobs: file.keep_jobs,
            notify: notify::Settings::new(file.mail, file.webhooks, file.notify)
                .map_err(|why| anyhow!(why))?
                .into(),
            warning: None,
        })
    }
}
