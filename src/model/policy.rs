//! The lab's rules (quotas, budgets, reservations and temporary rules), and the record of what each user has used.

use super::{Gpus, JobId, Time};
use jiff::{ToSpan, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};
use std::{collections::VecDeque, fmt};
use utoipa::ToSchema;

/// A job with this `nice` or less goes before all others.
pub const BOOST: i32 = -1_000_000;

/// The first two are textbook rules, for `labq simulate` to compare with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    Fifo,
    Easy,
    #[default]
    Default,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = Placement)]
pub enum PlacementPolicy {
    #[default]
    Pack,
    Spread,
}

/// The most that may be held at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Quota {
    pub gpus: Option<u32>,
    pub cpus: Option<u32>,
    pub jobs: Option<u32>,
}

/// The most that may be used in each period.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub gpu_hours: Option<u32>,
    pub cpu_hours: Option<u32>,
    pub per: Period,
}

/// By the calendar in UTC. A week begins on Monday.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Period {
    Day,
    Week,
    Month,
    Year,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct UserRules {
    pub weight: Option<f64>,
    pub max: Quota,
    pub budget: Option<Budget>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GroupRules {
    pub members: Vec<String>,
    /// For each member who has none of their own.
    pub weight: Option<f64>,
    /// For all members together.
    pub max: Quota,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AccountRules {
    /// Who may charge it. Absent means everyone.
    pub users: Option<Vec<String>>,
    pub budget: Option<Budget>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Payer {
    User(String),
    Account(String),
}

/// What a payer's finished attempts have used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    pub as_of: Time,
    /// In CPU-hours or their worth, decayed up to `as_of`.
    pub recent_use: f64,
    /// For each kind of period, in the one that `as_of` falls in.
    pub spent: [Hours; 4],
    /// The latest first.
    pub runs: VecDeque<Run>,
    /// When a job last started that was this large, as (GPUs, CPUs, time), less those that a later and larger one covers.
    pub starts: Vec<(u32, u32, Time)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Hours {
    pub gpu: f64,
    pub cpu: f64,
}

/// How long a finished task took.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub job: JobId,
    pub name: String,
    pub time_limit: Option<u64>,
    pub seconds: u64,
}

/// Nodes or cards that are set aside for a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Reservation {
    pub name: String,
    /// With `gpu_count`, those that the cards may be on. Empty then means any.
    pub nodes: Vec<String>,
    /// So many cards, whichever are free first. Preemptible jobs may use them while its users do not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_count: Option<Gpus>,
    /// Only these cards of each node, with their part of its cores and memory. Empty means all of it.
    pub gpus: Vec<u32>,
    /// Whose jobs may run there. Empty means maintenance.
    pub users: Vec<String>,
    pub from: Time,
    pub until: Time,
    pub by: String,
}

impl Reservation {
    /// Whether it keeps out a job of the user's that would run between these times.
    pub fn shuts_out(&self, user: &str, from: Time, until: Time) -> bool {
        from < self.until && until > self.from && !self.users.iter().any(|allowed| allowed == user)
    }

    pub fn is_lent_to_preemptible_jobs(&self) -> bool {
        self.gpu_count.is_some()
    }

    pub fn may_be_on(&self, node: &str) -> bool {
        self.nodes.is_empty() || self.nodes.iter().any(|own| own == node)
    }

    /// Whether it names the card, or the whole of its node.
    pub fn has_gpu(&self, node: &str, index: u32) -> bool {
        self.nodes.iter().any(|own| own == node)
            && (self.gpus.is_empty() || self.gpus.contains(&index))
    }

    pub fn overlaps_in_time(&self, other: &Reservation) -> bool {
        self.from < other.until && other.from < self.until
    }

    /// A number of cards overlaps with nothing, since it makes way.
    pub fn overlaps(&self, other: &Reservation) -> bool {
        let are_fixed = self.gpu_count.is_none() && other.gpu_count.is_none();
        let in_nodes = self.nodes.iter().any(|node| other.nodes.contains(node));
        let in_gpus = self.gpus.is_empty()
            || other.gpus.is_empty()
            || self.gpus.iter().any(|gpu| other.gpus.contains(gpu));
        are_fixed && self.overlaps_in_time(other) && in_nodes && in_gpus
    }
}

/// What an admin has decided about one user, until it ends by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TemporaryRule {
    pub user: String,
    pub kind: RuleKind,
    /// For a limit. Each figure takes the place of the configured one.
    pub max: Quota,
    pub until: Time,
    pub by: String,
}

/// A user has at most one rule of each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RuleKind {
    /// Their jobs go before all others.
    Boost,
    Limit,
}

impl Quota {
    /// With the figures of `other` where it has none.
    pub fn or(self, other: Quota) -> Quota {
        Quota {
            gpus: self.gpus.or(other.gpus),
            cpus: self.cpus.or(other.cpus),
            jobs: self.jobs.or(other.jobs),
        }
    }
}

impl fmt::Display for RuleKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

impl Period {
    pub const ALL: [Period; 4] = [Period::Day, Period::Week, Period::Month, Period::Year];

    /// When the period that `time` falls in begins, and when the next does.
    pub fn around(self, time: Time) -> (Time, Time) {
        let day = TimeZone::UTC.to_datetime(time.timestamp()).date();
        let (first, length) = match self {
            Period::Day => (day, 1.day()),
            Period::Week => (
                day.saturating_sub(day.weekday().to_monday_zero_offset().days()),
                7.days(),
            ),
            Period::Month => (day.first_of_month(), 1.month()),
            Period::Year => (day.first_of_year(), 1.year()),
        };
        let midnight = |day: Date| {
            TimeZone::UTC
                .to_timestamp(day.into())
                .map_or(time, Time::from)
        };
        (midnight(first), midnight(first.saturating_add(length)))
    }
}

impl fmt::Display for Period {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Payer {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Payer::User(name) => write!(out, "user {name}"),
            Payer::Account(name) => write!(out, "account {name}"),
        }
    }
}

/// Earlier tiers go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Tier {
    Boosted,
    /// It has waited long.
    Overdue,
    Ordinary,
    Preemptible,
}
