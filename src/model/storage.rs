//! The lab's shared storage areas, and what is known of their use.

use super::{Time, units};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use utoipa::ToSchema;

/// A folder that several nodes mount. Times are in seconds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Area {
    pub name: String,
    pub path: String,
    /// Jobs get their `$SCRATCH` in it, and it may be purged.
    pub scratch: bool,
    /// Those that should have it. Absent means every node.
    pub nodes: Option<Vec<String>>,
    /// Soft quotas by user, in MiB. `*` stands for the rest.
    pub quotas: BTreeMap<String, u64>,
    pub hold_over_quota: bool,
    pub measure_every: u64,
    pub purge_after: Option<u64>,
    pub purge_notice: u64,
}

impl Area {
    pub fn is_on(&self, node: &str) -> bool {
        self.nodes
            .as_ref()
            .is_none_or(|nodes| nodes.iter().any(|name| name == node))
    }

    pub fn quota_of(&self, user: &str) -> Option<u64> {
        self.quotas
            .get(user)
            .or_else(|| self.quotas.get("*"))
            .copied()
    }

    /// How far the user is over their quota, in words.
    pub fn excess(&self, survey: &Survey, user: &str) -> Option<String> {
        let used = survey.users.get(user)?.mib();
        let quota = self.quota_of(user)?;
        (used > quota).then(|| {
            format!(
                "{user} has {} in {}, over a quota of {}",
                units::size(used),
                self.path,
                units::size(quota)
            )
        })
    }
}

/// How a node finds an area.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mount {
    Present {
        size_mib: u64,
        free_mib: u64,
    },
    /// Follows the area's path: "is not mounted".
    Faulty(String),
}

impl Mount {
    pub fn fault(&self) -> Option<&str> {
        match self {
            Mount::Present { .. } => None,
            Mount::Faulty(why) => Some(why),
        }
    }
}

/// Some files, and the disk space that they take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Footprint)]
pub struct DiskUsage {
    pub files: u64,
    pub bytes: u64,
}

impl DiskUsage {
    pub fn add(&mut self, other: DiskUsage) {
        self.files = self.files.saturating_add(other.files);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }

    pub fn mib(self) -> u64 {
        self.bytes.div_ceil(1 << 20)
    }
}

impl std::fmt::Display for DiskUsage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} ({})",
            units::counted(self.files, "file"),
            units::bytes(self.bytes)
        )
    }
}

/// The last measurement of an area, and the purges that have been announced in it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Survey {
    pub at: Time,
    pub users: BTreeMap<String, DiskUsage>,
    pub unreadable_folders: u64,
    pub notices: BTreeMap<String, PurgeNotice>,
    /// Those who are over quota, and have had the mail about it.
    pub told_of_quota: BTreeSet<String>,
}

/// Only the files that were stale when it was given can be removed under it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PurgeNotice {
    pub unused_since: Time,
    pub due_at: Time,
    pub stale: DiskUsage,
}

impl PurgeNotice {
    pub fn describe(&self, area: &Area, user: &str, now: Time) -> String {
        let when = match self.due_at.seconds_since(now) {
            0 => "once you have no job".to_string(),
            left => format!(
                "in {}",
                units::duration(if left > 3600 {
                    left - left % 3600
                } else {
                    left
                })
            ),
        };
        format!(
            "{} in {}/{user} have long been unused, and will be removed {when}; `labq storage purge --dry-run` lists them",
            self.stale, area.path
        )
    }
}

/// Files that have long been unused.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Stale {
    #[serde(flatten)]
    pub total: DiskUsage,
    /// The first thousand.
    pub paths: Vec<String>,
}
