//! What labq tells people unasked, by mail or webhook.

use super::{JobId, State, StateCounts, Time};
use serde::{Deserialize, Serialize};

/// The channel that is not a webhook.
pub const MAIL_CHANNEL: &str = "mail";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoticeKind {
    Begin,
    End,
    Fail,
    Requeue,
    TimeLimit,
    InvalidDepend,
    IdleGpu,
    NodeSick,
    NodeWell,
    Storage,
    Test,
}

/// Also the body of a JSON webhook, so its fields keep their names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub event: NoticeKind,
    pub at: Time,
    pub cluster: String,
    /// One line.
    pub summary: String,
    pub details: Vec<String>,
    pub job: Option<JobConcerned>,
    pub node: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobConcerned {
    pub id: JobId,
    /// `12`, or `12_3` for a task of an array.
    pub label: String,
    pub name: String,
    pub user: String,
    pub state: State,
    pub exit_code: Option<i32>,
    /// Set when a whole array is meant.
    pub tasks: Option<StateCounts>,
}

/// A notice on its way through one channel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutboxMessage {
    pub id: u64,
    pub channel: String,
    /// A mail address; a webhook has none.
    pub recipient: Option<String>,
    pub notice: Notice,
    pub tries: u32,
    /// Absent once it has been refused for good.
    pub due_at: Option<Time>,
    pub error: Option<String>,
}
