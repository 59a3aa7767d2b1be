//! Another cluster and the forwarders that act on it, and the check that labq tells the truth about its jobs.

use super::world::World;
use labq::{cluster::NodeEvent, model::*};
use std::collections::BTreeMap;

/// By the key of each submission.
pub type Campus = BTreeMap<String, CampusJob>;

pub struct CampusJob {
    task: TaskId,
    status: RemoteStatus,
}

pub fn settings() -> Settings {
    let campus = RemoteCluster {
        overflow_after: 60,
        max_jobs: 3,
        ..RemoteCluster::default()
    };
    Settings {
        clusters: [("campus".to_string(), campus)].into(),
        ..Settings::default()
    }
}

fn finished(state: &str, exit: Option<Exit>) -> Option<RemoteEnd> {
    Some(RemoteEnd::Finished {
        state: state.to_string(),
        exit,
        seconds: 0,
    })
}

impl World {
    /// The job there moves one state on, and its forwarder says so. Does nothing for other attempts.
    pub fn forward(&mut self, node: &str, id: AttemptId, code: i32) {
        let run = self.workers.get_mut(node).unwrap().live.get_mut(&id);
        let Some(run) = run.filter(|run| run.outcome.is_none()) else {
            return;
        };
        let Some(remote) = run.share.remote.clone() else {
            return;
        };
        run.has_forwarded = true;
        let is_cancelled = run.is_cancelled;
        let is_elsewhere = |(key, job): (&String, &CampusJob)| {
            *key != remote.key && job.task == id.task && job.status.end.is_none()
        };
        assert!(
            self.campus.contains_key(&remote.key) || !self.campus.iter().any(is_elsewhere),
            "a task is on the other cluster twice"
        );
        let number = self.campus.len().to_string();
        let job = self.campus.entry(remote.key).or_insert(CampusJob {
            task: id.task,
            status: RemoteStatus::default(),
        });
        let status = &mut job.status;
        match status {
            RemoteStatus { end: Some(_), .. } => {}
            RemoteStatus { id: None, .. } if is_cancelled => {
                status.end = Some(RemoteEnd::Withdrawn)
            }
            RemoteStatus { id: None, .. } => status.id = Some(number),
            _ if is_cancelled => status.end = finished("CANCELLED", None),
            RemoteStatus { run: None, .. } => {
                status.run = Some(RemoteRun {
                    started_at: self.clock,
                    nodes: "c1".to_string(),
                    cpus: 1,
                    gpus: 1,
                    memory_mib: 1000,
                });
            }
            _ if code == 0 => status.end = finished("COMPLETED", Some(Exit::Code(0))),
            _ => status.end = finished("FAILED", Some(Exit::Code(code))),
        }
        let status = status.clone();
        if status.end.is_some() {
            run.outcome = Some(Outcome::unmeasured(id, Ending::Remote(status.into())));
        } else {
            self.worker(node).send(NodeEvent::Observation(Observation {
                forwarded: vec![(id, status)],
                ..Observation::default()
            }));
        }
    }

    /// After each commit: a job that is under way there is its task's one attempt.
    pub fn check_campus(&self) {
        for (key, job) in self
            .campus
            .iter()
            .filter(|(_, job)| job.status.end.is_none())
        {
            let followed = self.cluster.task(job.task).and_then(Task::forwarded);
            assert!(
                followed.is_some_and(|(_, remote)| remote.key == *key),
                "a job on the other cluster is left to itself: {key}"
            );
        }
    }

    /// For a forwarded attempt, once everything has ended.
    pub fn check_remote_outcome(&self, attempt: &Attempt, remote: &RemoteJob) {
        let end = self
            .campus
            .get(&remote.key)
            .and_then(|job| job.status.end.as_ref());
        if let Some(RemoteEnd::Finished { exit, .. }) = end
            && !attempt.was_handed_over()
        {
            assert_eq!(attempt.exit, *exit, "a remote job's exit code is wrong");
            assert!(
                attempt.state != State::Completed || *exit == Some(Exit::Code(0)),
                "a remote job's success is made up"
            );
        }
    }
}
