//! The documents on the order of the queue, fair share and reservations.

use crate::model::{
    Budget, Hours, Quota, Reason, Reservation, Selector, State, Task, TaskId, TemporaryRule, Tier,
    Time,
};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// When a job is expected to start, if no job that comes later goes before it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ExpectedStart {
    /// Null if it waits for a job whose end nothing predicts, for a limit or a person, or far down the queue.
    pub expected_start: Option<Time>,
    pub certainty: Certainty,
    /// The job that has no time limit, if that is why the start is unknown.
    pub without_limit: Option<Selector>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Certainty {
    /// The time limits of the jobs that it waits for prove it.
    By,
    /// It rests on how long such jobs have run before.
    About,
    #[default]
    Unknown,
}

/// A task that waits only for its turn.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Standing)]
pub struct QueuePosition {
    pub id: TaskId,
    pub label: Selector,
    pub user: String,
    /// From 1, in the order in which they are expected to be tried.
    pub position: usize,
    pub tier: Tier,
    pub partition_priority: i32,
    pub nice: i32,
    /// Moved on by the time in which it could not have started.
    pub waiting_since: Time,
    #[serde(flatten)]
    pub start: ExpectedStart,
    pub expected_nodes: Option<String>,
}

/// A user's place in the fair share.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UserShare {
    pub user: String,
    pub weight: f64,
    /// Decayed, in CPU-hours or their worth. Who has the least for their weight goes first.
    pub recent_use: f64,
    pub running_gpus: f64,
    pub running_cpus: f64,
    pub max: Quota,
    pub budget: Option<Spending>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Spending {
    #[serde(flatten)]
    pub budget: Budget,
    /// In the present period.
    pub spent: Hours,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Shares)]
pub struct FairShares {
    /// Whoever would go first comes first.
    pub users: Vec<UserShare>,
    /// Those that have a budget.
    pub accounts: std::collections::BTreeMap<String, Spending>,
    #[serde(default)]
    pub rules: Vec<TemporaryRule>,
    #[serde(default)]
    pub reservations: Vec<Reservation>,
}

/// All that keeps a job waiting.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Why {
    pub label: Selector,
    pub state: State,
    pub reason: Option<Reason>,
    /// A sentence for each node that could run it: what is short, and who has that.
    pub nodes: Vec<String>,
    /// A sentence for each user who goes first, and why.
    pub ahead: Vec<String>,
    #[serde(flatten)]
    pub start: ExpectedStart,
    /// Options with which it would start now, each instead of what it has.
    pub would_start_with: Vec<String>,
}

impl Why {
    pub fn briefly(task: &Task, reason: Option<Reason>) -> Why {
        Why {
            label: task.label(),
            state: task.state,
            reason,
            nodes: Vec::new(),
            ahead: Default::default(),
            start: ExpectedStart::default(),
            would_start_with: Vec::new(),
        }
    }
}

/// Times are RFC 3339.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReservation {
    /// Such as `n[1-2],big`. With `gpu_count`, it may be left out.
    #[serde(default)]
    pub nodes: String,
    /// So many cards of those nodes, such as `4` or `"a100:4"`. They are lent to preemptible jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub gpu_count: Option<serde_json::Value>,
    /// Only these cards of each node.
    #[serde(default)]
    pub gpus: Vec<u32>,
    /// Whose jobs may run there. Empty means maintenance.
    #[serde(default)]
    pub users: Vec<String>,
    /// Now, if absent.
    pub from: Option<Time>,
    pub until: Time,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct MadeReservation {
    #[serde(flatten)]
    pub reservation: Reservation,
    #[serde(default)]
    pub notices: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRule {
    /// For a limit, and not for a boost.
    #[serde(default)]
    pub max: Quota,
    pub until: Time,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct MadeRule {
    #[serde(flatten)]
    pub rule: TemporaryRule,
    pub notices: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
pub struct OutlineQuery {
    /// Only this user's.
    pub user: Option<String>,
}
