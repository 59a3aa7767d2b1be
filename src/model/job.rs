//! Jobs: one submission, with its script and the counts of its tasks.

use super::{ArrayFailures, FailureStreak, JobId, Request, StateCounts, TaskId, Time};
use std::sync::Arc;

/// One submission.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: JobId,
    pub user: String,
    pub request: Arc<Request>,
    /// Before any update. The store keeps a task's request only where it differs from this.
    pub first_request: Arc<Request>,
    /// SHA-256 of the script and of the environment, which are stored once per content.
    pub script: String,
    pub environment: Option<String>,
    pub submitted_at: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    pub counts: StateCounts,
    /// Only for an unfinished array whose tasks have failed quickly.
    pub failures: Option<Box<ArrayFailures>>,
}

impl Job {
    /// Saves memory, and changes nothing else.
    pub fn share_resources(&mut self, recent_resources: &mut super::RecentResources) {
        let was_updated = self.first_request != self.request;
        recent_resources.share(&mut Arc::make_mut(&mut self.request).resources);
        if !was_updated {
            self.first_request = self.request.clone();
        }
    }

    pub fn streaks_avoided_by(&self, task: TaskId) -> impl Iterator<Item = FailureStreak> {
        let failures = self.failures.iter();
        failures
            .filter(move |failures| failures.trial != Some(task))
            .flat_map(|failures| failures.avoided())
    }

    /// Known once a job with a snapshot has ended.
    pub fn results_kept_until(&self) -> Option<Time> {
        Some(
            self.ended_at?
                .plus_seconds(self.request.snapshot.as_ref()?.keep_results),
        )
    }
}
