//! The queue as the page shows it: ordered, searched and cut short, with nothing private in it.

use super::{ArrayView, ExpectedStart, JobView, QueuePosition};
use crate::model::{JobId, Reason, Selector, State, Time};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Debug, Default, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct QueueQuery {
    /// Only this user's jobs.
    pub user: Option<String>,
    /// A job's id, or part of its name or its owner's.
    pub search: Option<String>,
    #[param(inline)]
    pub sort: Option<QueueOrder>,
    pub reverse: Option<bool>,
    /// Rows of running jobs, and of waiting ones: 100 by default, at most 10,000.
    pub limit: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum QueueOrder {
    /// Running jobs as they started, and waiting ones in the order of their turns.
    #[default]
    Turn,
    Id,
    Name,
    User,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct QueueView {
    pub running: QueuePart,
    pub waiting: QueuePart,
    /// The last few to end, latest first. Empty without a login, because a cause may name a path.
    pub ended: Vec<QueueRow>,
    /// The caller's waiting job whose turn comes first, whatever the filters.
    pub own_next: Option<QueueRow>,
    /// Who has unfinished jobs, whatever the filters.
    pub users: Vec<String>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct QueuePart {
    /// How many match, of which `jobs` has the first.
    pub total: usize,
    pub jobs: Vec<QueueRow>,
}

/// Part of a [`JobView`], and the job's turn.
#[derive(Debug, Serialize, ToSchema)]
pub struct QueueRow {
    pub id: JobId,
    pub label: Selector,
    pub name: String,
    pub user: String,
    pub state: State,
    pub reason: Option<Reason>,
    pub array: Option<ArrayView>,
    pub nodes: String,
    pub cpus: u32,
    pub gpus: u32,
    pub memory_mib: Option<u64>,
    pub time_limit: Option<u64>,
    pub queued_at: Time,
    pub ended_at: Option<Time>,
    pub elapsed: Option<u64>,
    pub gpu_idle_for: Option<u64>,
    pub warnings: Vec<String>,
    /// For an array, that of its next task.
    #[serde(flatten)]
    pub start: ExpectedStart,
}

impl QueueRow {
    pub fn of(job: JobView, standing: Option<&QueuePosition>) -> QueueRow {
        QueueRow {
            id: job.id,
            label: job.label,
            name: job.name,
            user: job.user,
            state: job.state,
            reason: job.reason,
            array: job.array,
            nodes: job.nodes,
            cpus: job.cpus,
            gpus: job.gpus,
            memory_mib: job.memory_mib,
            time_limit: job.time_limit,
            queued_at: job.queued_at,
            ended_at: job.ended_at,
            elapsed: job.elapsed,
            gpu_idle_for: job.gpu_idle_for,
            warnings: job.warnings,
            start: standing
                .map(|standing| standing.start.clone())
                .unwrap_or_default(),
        }
    }
}
