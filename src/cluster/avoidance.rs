//! Keeping a task away from nodes that could not launch it, for a time that grows with each failure there.

use super::Cluster;
use crate::model::{AvoidedNode, Ending, JobId, State, Task, TaskId, Time, limits};

const FIRST_PAUSE_SECONDS: u64 = 5;
const LONGEST_PAUSE_SECONDS: u64 = 6 * 3600;

/// Tasks that were sent to the node together fail together, which counts as once.
fn note_failure(avoided: &mut Vec<AvoidedNode>, node: &str, was_faulty: bool, now: Time) {
    let earlier = avoided.iter().find(|avoided| avoided.node == node);
    if earlier.is_some_and(|earlier| earlier.until.is_none_or(|until| until > now)) {
        return;
    }
    let failures = earlier.map_or(0, |earlier| earlier.failures);
    let pause = FIRST_PAUSE_SECONDS
        .saturating_mul(4_u64.saturating_pow(failures))
        .min(LONGEST_PAUSE_SECONDS);
    let until = Some(now.plus_seconds(pause));
    avoided.retain(|avoided| avoided.node != node);
    avoided.push(AvoidedNode {
        node: node.to_string(),
        until,
        failures: failures + 1,
        was_faulty,
    });
}

impl Cluster {
    /// After a launch that failed, says whether the task goes back into the queue.
    pub(super) fn may_try_again(&mut self, id: TaskId, node: &str, ending: &Ending) -> bool {
        if matches!(ending, Ending::Declined(_)) {
            return true;
        }
        let now = self.now;
        let was_faulty = matches!(ending, Ending::BadNode(_));
        let mut task = Task::clone(&self.tasks[&id]);
        if task.indices.is_some() && !was_faulty {
            // The rest of the array need not find that out one by one.
            self.avoid_for_waiting(task.job, task.request.chdir.as_deref(), |avoided| {
                note_failure(avoided, node, false, now)
            });
        }
        note_failure(&mut task.avoided, node, was_faulty, now);
        // A node's fault may have passed, so it does not make a missing folder final.
        if self.has_another_node(&task, |avoided| was_faulty || !avoided.was_faulty) {
            self.edit(id, |stored| stored.avoided = task.avoided);
            return true;
        }
        self.edit(id, |task| {
            task.node_failures += 1;
            was_faulty && task.node_failures <= limits::AUTOMATIC_REQUEUES
        })
    }

    /// Keeps a new job for good from nodes that have said that they lack its folder or account.
    pub fn keep_away(&mut self, job: JobId, folder: Option<&str>, nodes: &[String]) {
        let for_good = |node: &String| AvoidedNode {
            node: node.clone(),
            ..AvoidedNode::default()
        };
        self.avoid_for_waiting(job, folder, |avoided| {
            avoided.extend(nodes.iter().map(for_good))
        });
    }

    /// Changes what the job's waiting tasks in `folder` avoid, if that leaves them somewhere to run.
    fn avoid_for_waiting(
        &mut self,
        job: JobId,
        folder: Option<&str>,
        change: impl Fn(&mut Vec<AvoidedNode>),
    ) {
        let is_concerned =
            |task: &&Task| task.state == State::Pending && task.request.chdir.as_deref() == folder;
        let waiting: Vec<Task> = self.tasks_of(job).filter(is_concerned).cloned().collect();
        for mut task in waiting {
            change(&mut task.avoided);
            if task.avoided != self.tasks[&task.id].avoided
                && self.has_another_node(&task, |one| !one.was_faulty)
            {
                self.edit(task.id, |stored| stored.avoided = task.avoided);
            }
        }
    }

    /// Whether it could run without those of its avoided nodes that `counts` picks.
    fn has_another_node(&self, task: &Task, counts: impl Fn(&AvoidedNode) -> bool) -> bool {
        let nodes: Vec<String> = task
            .avoided
            .iter()
            .filter(|one| counts(one))
            .map(|one| one.node.clone())
            .collect();
        self.check_feasible(&task.request.resources, &self.jobs[&task.job].user, &nodes)
            .is_ok()
    }
}
