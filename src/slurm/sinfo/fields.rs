//! The fields of sinfo's formats, and the group of nodes that each line describes.

use crate::{
    api::{NodeView, WithdrawalView},
    model::{Partition, hostlist},
    slurm::{
        field::{Field, Overrun, field, unused},
        format::{self, NULL, or_else},
        node::{self, Status},
        users,
        version::SLURM_VERSION,
    },
};

/// The letters of the fields that describe a partition, that add nodes up, and that give the least of their sizes.
pub const OF_PARTITION: &str = "aBghIlLMpPrRsS";
pub const COUNTS: &str = "ACDFN";
pub const SIZES: &str = "cemOXz";

/// Nodes that look alike in the chosen fields. A partition that has no node to show still gets a line.
pub struct Group {
    pub partition: Partition,
    /// The partition's place in the configuration.
    pub position: usize,
    pub cluster: Option<String>,
    pub nodes: Vec<NodeView>,
}

impl Group {
    /// For a field in which all its nodes agree.
    fn any(&self, text: impl Fn(&NodeView) -> String, absent: &str) -> String {
        or_else(self.nodes.first().map(text), absent)
    }

    fn state(&self, text: fn(Status) -> String) -> String {
        self.any(|node| text(Status::of(node)), "n/a")
    }

    fn state_rank(&self) -> i64 {
        self.nodes
            .first()
            .map_or(-1, |node| Status::of(node).rank())
    }

    fn unavailability(&self, text: fn(WithdrawalView) -> Option<String>, absent: &str) -> String {
        or_else(
            self.nodes
                .first()
                .and_then(node::unavailability)
                .and_then(text),
            absent,
        )
    }

    fn bounds(&self, measure: fn(&NodeView) -> Option<u64>) -> Option<(u64, u64)> {
        let all = || self.nodes.iter().filter_map(measure);
        all().min().zip(all().max())
    }

    /// `8`, or `8+` if some have more.
    fn least(&self, measure: fn(&NodeView) -> Option<u64>) -> String {
        let (least, most) = self.bounds(measure).unwrap_or_default();
        format!("{least}{}", if least < most { "+" } else { "" })
    }

    fn range(&self, measure: fn(&NodeView) -> Option<u64>, text: fn(u64) -> String) -> String {
        match self.bounds(measure) {
            Some((least, most)) if least < most => format!("{}-{}", text(least), text(most)),
            bounds => or_else(bounds.map(|(least, _)| text(least)), "N/A"),
        }
    }

    /// Allocated, idle, other and all, where `count` gives a node's busy and total amounts.
    fn counts(&self, columns: usize, count: fn(&NodeView) -> (u32, u32)) -> String {
        let mut sums = [0; 4];
        for node in &self.nodes {
            let (busy, all) = count(node);
            let status = Status::of(node);
            sums[0] += busy;
            sums[if status.is_withdrawn() || status.silent {
                2
            } else {
                1
            }] += all.saturating_sub(busy);
            sums[3] += all;
        }
        sums.map(|sum| sum.to_string())[..columns].join("/")
    }
}

fn cpus(node: &NodeView) -> Option<u64> {
    Some(node.inventory.cpus.into())
}

fn memory(node: &NodeView) -> Option<u64> {
    Some(node.inventory.memory_mib)
}

fn free_memory(node: &NodeView) -> Option<u64> {
    node.readings.available_memory_mib
}

/// In hundredths.
fn load(node: &NodeView) -> Option<u64> {
    node.readings.load.map(|load| (load * 100.0).round() as u64)
}

/// Counts a node as one unit, for the counts of nodes.
fn as_one(node: &NodeView) -> (u32, u32) {
    (Status::of(node).is_busy().into(), 1)
}

fn rank(group: &Group, measure: fn(&NodeView) -> Option<u64>) -> i64 {
    group.bounds(measure).map_or(0, |(least, _)| least as i64)
}

#[rustfmt::skip]
pub static ALL: &[Field<Group>] = &[
    field('P', "Partition", "PARTITION", |group| format!("{}{}", group.partition.name, if group.partition.default { "*" } else { "" })),
    field('R', "PartitionName", "PARTITION", |group| group.partition.name.clone()),
    field('#', "", "POSITION", |group| group.position.to_string()),
    field('l', "Time", "TIMELIMIT", |group: &Group| or_else(group.partition.max_time.map(format::short_duration), "infinite"))
        .ranked(|group| group.partition.max_time.map_or(i64::MAX, |seconds| seconds as i64)),
    field('V', "Cluster", "CLUSTER", |group| or_else(group.cluster.as_ref(), "N/A")),

    field('N', "NodeList", "NODELIST", |group: &Group| hostlist::compress(group.nodes.iter().map(|node| &node.name)))
        .overrun(Overrun::NodeLists),
    field('n', "NodeHost", "HOSTNAMES", |group| group.any(|node| node.inventory.hostname.clone(), "")),
    field('o', "NodeAddr", "NODE_ADDR", |group| group.any(|node| node.inventory.hostname.clone(), "")),
    field('D', "Nodes", "NODES", |group| group.nodes.len().to_string()),
    field('A', "NodeAI", "NODES(A/I)", |group| group.counts(2, as_one)),
    field('F', "NodeAIOT", "NODES(A/I/O/T)", |group| group.counts(4, as_one)),
    field('C', "CPUsState", "CPUS(A/I/O/T)", |group| group.counts(4, |node| (node.booked_cpus, node.inventory.cpus))),

    field('t', "StateCompact", "STATE", |group: &Group| group.state(Status::short)).ranked(Group::state_rank),
    field('T', "StateLong", "STATE", |group: &Group| group.state(Status::long)).ranked(Group::state_rank),
    field(' ', "StateComplete", "STATECOMPLETE", |group| group.state(Status::complete)),
    field('E', "Reason", "REASON", |group| group.unavailability(|why| Some(why.reason), "none")),
    field('H', "TimeStamp", "TIMESTAMP", |group| group.unavailability(|why| Some(format::timestamp(why.at)), "Unknown")),
    field('u', "User", "USER", |group| group.unavailability(|why| why.by, "Unknown")),
    field('U', "UserLong", "USER", |group| group.unavailability(|why| why.by.as_deref().map(users::with_uid), "Unknown")),

    field('c', "CPUs", "CPUS", |group: &Group| group.least(cpus)).ranked(|group| rank(group, cpus)),
    field('X', "Sockets", "SOCKETS", |group| group.least(cpus)),
    field('z', "SocketCoreThread", "S:C:T", |group| format!("{}:1:1", group.least(cpus))),
    field('m', "Memory", "MEMORY", |group: &Group| group.least(memory)).ranked(|group| rank(group, memory)),
    field(' ', "AllocMem", "ALLOCMEM", |group| group.any(|node| node.booked_memory_mib.to_string(), "0")),
    field('e', "FreeMem", "FREE_MEM", |group: &Group| group.range(free_memory, |mib| mib.to_string()))
        .ranked(|group| rank(group, free_memory)),
    field('O', "CPUsLoad", "CPU_LOAD", |group: &Group| group.range(load, |load| format!("{}.{:02}", load / 100, load % 100)))
        .ranked(|group| rank(group, load)),
    field('f', "Features", "AVAIL_FEATURES", |group| group.any(node::features, NULL)),
    field('b', "features_act", "ACTIVE_FEATURES", |group| group.any(node::features, NULL)),
    field('G', "Gres", "GRES", |group| group.any(node::gres, NULL)),
    field(' ', "GresUsed", "GRES_USED", |group| group.any(node::gres_used, NULL)),

    unused('a', "Available", "AVAIL", "up"),
    unused('B', "MaxCPUsPerNode", "MAX_CPUS_PER_NODE", "UNLIMITED"),
    unused('d', "Disk", "TMP_DISK", "0"),
    unused('g', "Groups", "GROUPS", "all"),
    unused('h', "OverSubscribe", "OVERSUBSCRIBE", "NO"),
    unused('I', "PriorityJobFactor", "PRIO_JOB_FACTOR", "1"),
    field('L', "DefaultTime", "DEFAULTTIME", |group| or_else(group.partition.default_time.map(format::short_duration), "n/a")),
    unused('M', "PreemptMode", "PREEMPT_MODE", "OFF"),
    field('p', "PriorityTier Priority", "PRIO_TIER", |group| (i64::from(group.partition.priority) + 1).to_string()),
    unused('r', "Root", "ROOT", "no"),
    unused('s', "Size", "JOB_SIZE", "1-infinite"),
    unused('S', "AllocNodes", "ALLOCNODES", "all"),
    unused('v', "Version", "VERSION", SLURM_VERSION),
    unused('w', "Weight", "WEIGHT", "1"),
    unused('Y', "Cores", "CORES", "1"),
    unused('Z', "Threads", "THREADS", "1"),
    unused(' ', "Comment", "COMMENT", NULL),
    unused(' ', "Extra", "EXTRA", NULL),
    unused(' ', "Port", "PORT", "0"),
];
