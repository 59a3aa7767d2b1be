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

    /// `None` unless the user is over their quota.
    pub fn excess(&self, survey: &Survey, user: &str) -> Option<StorageExcess> {
        let used_mib = survey.users.get(user)?.mib();
        let quota_mib = self.quota_of(user)?;
        (used_mib > quota_mib).then(|| StorageExcess {
            user: user.to_string(),
            path: self.path.clone(),
            used_mib,
            quota_mib,
        })
    }
}

/// A user has more in an area than their quota.
#[derive(Clone, Debug)]
pub struct StorageExcess {
    pub user: String,
    pub path: String,
    pub used_mib: u64,
    pub quota_mib: u64,
}

/// Something new about a user's files in an area, which they are to be told of.
#[derive(Clone, Debug, PartialEq)]
pub struct StorageAlert {
    pub user: String,
    pub path: String,
    pub kind: StorageAlertKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StorageAlertKind {
    OverQuota,
    PurgeAnnounced,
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
    #[serde(default)]
    pub stalled_folders: Vec<String>,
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

/// Files that have long been unused.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Stale {
    #[serde(flatten)]
    pub total: DiskUsage,
    /// The first thousand.
    pub paths: Vec<String>,
}
