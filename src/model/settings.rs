//! The settings and partitions that scheduling goes by.

use super::{AccountRules, Budget, GroupRules, Payer, PlacementPolicy, Policy, Quota, UserRules};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use utoipa::ToSchema;

/// The part of the head's configuration that scheduling uses and everyone may see. Times are in seconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Settings {
    pub cluster_name: String,
    /// Without it, a job that names no memory gets the same part of a node's memory as of its CPUs.
    pub memory_per_cpu_mib: Option<u64>,
    /// For a GPU job that names no CPUs or no memory. Without them, it gets its cards' part of the node.
    pub cpus_per_gpu: Option<u32>,
    pub memory_per_gpu_mib: Option<u64>,
    /// What jobs without a GPU must leave free for each idle card.
    pub kept_cpus_per_gpu: u32,
    pub kept_memory_per_gpu_mib: u64,
    pub kill_grace: u64,
    /// How long an interactive job or a step outlives its client.
    pub reattach_grace: u64,
    /// The time limit of kept shells and notebooks that name none.
    #[serde(default)]
    pub kept_time: Option<u64>,
    /// A node that is silent this long is declared down.
    pub node_timeout: Option<u64>,
    /// Exactly one is the default.
    pub partitions: Vec<Partition>,
    #[serde(skip)]
    pub policy: Policy,
    /// Of each user's unfinished jobs. An array is one.
    #[serde(skip)]
    pub max_jobs_per_user: Option<usize>,
    pub placement: PlacementPolicy,
    /// In this time, past use comes to count half.
    pub half_life: u64,
    /// After this wait, only what provably cannot delay a job may pass it.
    pub long_wait: u64,
    /// In seconds: when a card counts as left idle, and how long after the warning its job may be ended.
    pub idle_after: u64,
    pub idle_grace: Option<u64>,
    /// How many CPUs a GPU counts for.
    pub gpu_weight: f64,
    /// `*` has the rules for whatever a user's own leave out.
    pub users: BTreeMap<String, UserRules>,
    pub groups: BTreeMap<String, GroupRules>,
    pub accounts: BTreeMap<String, AccountRules>,
    pub areas: Vec<super::Area>,
    /// Other Slurm clusters, to which jobs can be forwarded.
    #[serde(default)]
    pub clusters: BTreeMap<String, super::RemoteCluster>,
    pub snapshot_limit_mib: u64,
    /// For all the archives that the head keeps for one user.
    #[serde(default)]
    pub snapshots_per_user_mib: u64,
    /// For how long after its end a job's copy of its snapshot stays.
    pub keep_results: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Partition {
    pub name: String,
    pub default: bool,
    /// Absent means every node.
    pub nodes: Option<Vec<String>>,
    pub max_time: Option<u64>,
    /// The time limit of jobs that name none.
    pub default_time: Option<u64>,
    /// Its jobs go before those of partitions with a lower one.
    pub priority: i32,
    /// Who may use it, groups' members included. Absent means everyone.
    pub users: Option<Vec<String>>,
    /// For all its jobs together.
    pub max: Quota,
    pub max_per_user: Quota,
    /// Other sites' names that mean this partition.
    pub aliases: Vec<String>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            cluster_name: "labq".to_string(),
            memory_per_cpu_mib: None,
            cpus_per_gpu: None,
            memory_per_gpu_mib: None,
            kept_cpus_per_gpu: 0,
            kept_memory_per_gpu_mib: 0,
            kill_grace: 30,
            reattach_grace: 300,
            kept_time: Some(12 * 3600),
            node_timeout: None,
            partitions: vec![Partition {
                name: "main".to_string(),
                default: true,
                ..Partition::default()
            }],
            policy: Policy::Default,
            max_jobs_per_user: None,
            placement: PlacementPolicy::Pack,
            half_life: 7 * 86_400,
            long_wait: 86_400,
            idle_after: 1800,
            idle_grace: None,
            gpu_weight: 32.0,
            users: BTreeMap::new(),
            groups: BTreeMap::new(),
            accounts: BTreeMap::new(),
            areas: Vec::new(),
            clusters: BTreeMap::new(),
            snapshot_limit_mib: 500,
            snapshots_per_user_mib: 5 << 10,
            keep_results: 30 * 86_400,
        }
    }
}

impl Settings {
    pub fn areas_on(&self, node: &str) -> impl Iterator<Item = &super::Area> {
        self.areas.iter().filter(move |area| area.is_on(node))
    }

    fn rule<T>(&self, user: &str, field: impl Fn(&UserRules) -> Option<T>) -> Option<T> {
        [user, "*"]
            .into_iter()
            .find_map(|name| field(self.users.get(name)?))
    }

    pub fn groups_of(&self, user: &str) -> impl Iterator<Item = (&String, &GroupRules)> {
        self.groups
            .iter()
            .filter(move |(_, group)| group.members.iter().any(|member| member == user))
    }

    /// A user's own, or else the largest of their groups'.
    pub fn weight_of(&self, user: &str) -> f64 {
        let own = |name| self.users.get(name)?.weight;
        let of_groups = || {
            self.groups_of(user)
                .filter_map(|(_, group)| group.weight)
                .reduce(f64::max)
        };
        own(user)
            .or_else(of_groups)
            .or_else(|| own("*"))
            .unwrap_or(1.0)
    }

    pub fn quota_of(&self, user: &str) -> Quota {
        Quota {
            gpus: self.rule(user, |rules| rules.max.gpus),
            cpus: self.rule(user, |rules| rules.max.cpus),
            jobs: self.rule(user, |rules| rules.max.jobs),
        }
    }

    /// The seconds that the request gets if it starts in the partition at `start`.
    pub fn time_limit(
        &self,
        request: &super::Request,
        partition: &str,
        start: super::Time,
    ) -> Option<u64> {
        let asked = request.resources.time_limit;
        let given = self
            .partition(partition)
            .map_or(asked, |partition| partition.time_limit(asked));
        let to_deadline = request
            .deadline
            .map(|deadline| deadline.seconds_since(start).max(1));
        given.into_iter().chain(to_deadline).min()
    }

    /// Every user that the settings name.
    pub fn named_users(&self) -> impl Iterator<Item = &String> {
        let in_groups = self.groups.values().flat_map(|group| &group.members);
        let in_accounts = self.accounts.values().flat_map(|account| &account.users);
        let in_partitions = self
            .partitions
            .iter()
            .flat_map(|partition| &partition.users);
        let with_rules = self.users.keys().filter(|user| *user != "*");
        with_rules
            .chain(in_groups)
            .chain(in_accounts.chain(in_partitions).flatten())
    }

    pub fn has_budgets(&self) -> bool {
        self.users.values().any(|user| user.budget.is_some())
            || self
                .accounts
                .values()
                .any(|account| account.budget.is_some())
    }

    pub fn budget_of(&self, payer: &Payer) -> Option<Budget> {
        match payer {
            Payer::User(user) => self.rule(user, |rules| rules.budget),
            Payer::Account(account) => self.accounts.get(account)?.budget,
        }
    }

    pub fn partition(&self, name: &str) -> Option<&Partition> {
        let by_alias = |alias: &str| {
            self.partitions
                .iter()
                .find(|p| p.aliases.iter().any(|known| known == alias))
        };
        self.partitions
            .iter()
            .find(|p| p.name == name)
            .or_else(|| by_alias(name))
            .or_else(|| by_alias("*"))
    }
}

impl Partition {
    pub fn contains(&self, node: &str) -> bool {
        self.nodes
            .as_ref()
            .is_none_or(|nodes| nodes.iter().any(|name| name == node))
    }

    pub fn admits(&self, user: &str) -> bool {
        self.users
            .as_ref()
            .is_none_or(|users| users.iter().any(|name| name == user))
    }

    /// The limit that a job gets here.
    pub fn time_limit(&self, asked: Option<u64>) -> Option<u64> {
        asked
            .or(self.default_time)
            .into_iter()
            .chain(self.max_time)
            .min()
    }

    pub fn allows_time(&self, limit: Option<u64>) -> bool {
        limit
            .zip(self.max_time)
            .is_none_or(|(limit, most)| limit <= most)
    }
}
