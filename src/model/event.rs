//! A job's event log.

use super::{JobId, TaskId, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A line of a job's event log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct JobEvent {
    pub at: Time,
    pub job: JobId,
    pub task: TaskId,
    /// The job or tasks concerned, such as `12_3`.
    pub label: String,
    /// submitted, started, held, released, updated, signalled, warned, stopping, requeued or ended.
    pub kind: String,
    /// Who asked for it.
    pub by: Option<String>,
    pub detail: String,
}
