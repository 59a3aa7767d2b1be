//! What the head's clients were promised, and the checks that it holds.

use super::world::World;
use labq::{explain::split_notice, model::*};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Promises {
    pub submitted: BTreeSet<JobId>,
    cancelled: Vec<Selector>,
    /// After these attempts a person has asked for another.
    requeued: BTreeSet<AttemptId>,
    requeued_themselves: BTreeSet<AttemptId>,
    /// The job that each key was acknowledged for.
    keys: BTreeMap<String, JobId>,
    last_signal: i32,
    /// Those that were acknowledged, each with a node that must get it.
    signals: Vec<(AttemptId, String, i32)>,
    started: BTreeSet<AttemptId>,
    /// The CPUs and memory that came with one card, by node.
    defaults: BTreeMap<String, (u32, u64)>,
    /// Each as it was first seen to have ended, with the request that it ran with.
    finished: BTreeMap<AttemptId, (Attempt, Request)>,
}

impl Promises {
    pub fn note_cancellation(&mut self, selector: Selector) {
        self.cancelled.push(selector);
    }

    /// A requeue that is refused counts too, since its answer may be lost.
    pub fn note_requeue(&mut self, tasks: &[Task]) {
        self.cancelled
            .retain(|selector| tasks.iter().all(|task| task.job != selector.id));
        self.requeued.extend(tasks.iter().map(|task| AttemptId {
            task: task.id,
            number: task.attempts,
        }));
    }

    pub fn note_own_requeue(&mut self, id: AttemptId) {
        self.requeued_themselves.insert(id);
    }

    pub fn next_signal(&mut self) -> i32 {
        self.last_signal += 1;
        self.last_signal
    }
}

impl World {
    pub fn check_submission(&mut self, id: JobId, key: Option<String>) {
        // The answer to an earlier try with this key may have been lost.
        let has_key = key.is_some();
        if let Some(earlier) = key.and_then(|key| self.promises.keys.insert(key, id)) {
            return assert_eq!(id, earlier, "a repeated submission makes another job");
        }
        assert!(
            !self.promises.submitted.contains(&id)
                && (has_key || self.promises.submitted.last() < Some(&id)),
            "the id {id} is used again"
        );
        self.promises.submitted.insert(id);
        let resources = self
            .store
            .find_job(id)
            .unwrap()
            .unwrap()
            .request
            .resources
            .clone();
        let gpus = resources.least().gpus as usize;
        let fits_one_box = self
            .cluster
            .nodes()
            .any(|state| state.node.inventory.gpus.len() >= gpus);
        assert!(
            !(fits_one_box && split_notice(&resources).is_some()),
            "a job is split that one box could hold"
        );
    }

    pub fn check_commit(&mut self) {
        let snapshot = self.cluster.stored_state();
        assert_eq!(
            snapshot,
            self.store.stored_state().unwrap(),
            "memory and store differ"
        );
        for (node, worker) in &self.workers {
            let all = &worker.inventory;
            let shares = || worker.live.values().map(|run| &run.share);
            let cards: Vec<u32> = shares().flat_map(|share| share.gpus.clone()).collect();
            assert!(
                shares().map(|share| share.cpus).sum::<u32>() <= all.cpus,
                "{node}'s CPUs are booked twice"
            );
            let memory_mib: u64 = shares().map(|share| share.memory_mib).sum();
            assert!(
                memory_mib <= all.memory_mib,
                "{node}'s memory is booked twice"
            );
            assert_eq!(
                cards.len(),
                BTreeSet::from_iter(&cards).len(),
                "a card of {node} is booked twice"
            );
        }
        for selector in &self.promises.cancelled {
            let mut tasks = snapshot.tasks.iter().filter(|task| task.job == selector.id);
            let goes_on = |task: &Task| {
                task.is_among(selector.indices.as_ref()) && task.state != State::Completing
            };
            assert!(
                !tasks.any(goes_on),
                "a cancellation is undone: job {selector}"
            );
        }
        for task in &snapshot.tasks {
            if let Some(attempt) = task
                .attempt
                .as_ref()
                .filter(|attempt| self.promises.started.insert(attempt.id))
            {
                match attempt.remote() {
                    Some(remote) if remote.losses > 0 => {}
                    Some(_) => self.check_order(task, &snapshot),
                    None => {
                        self.check_order(task, &snapshot);
                        self.check_allocation(task, attempt);
                    }
                }
            }
        }
    }

    /// For a task that has just started.
    fn check_order(&self, task: &Task, now: &StoredState) {
        let Some(dependency) = &task.request.dependency else {
            return;
        };
        let term = &dependency.parse::<Dependency>().unwrap().terms[0];
        if term.condition != Condition::Singleton {
            let is_array = self
                .store
                .find_job(term.job)
                .unwrap()
                .unwrap()
                .request
                .array
                .is_some();
            let indices = task
                .indices
                .clone()
                .filter(|_| term.condition == Condition::AfterCorr && is_array);
            let awaited = self.tasks(Some(Selector {
                id: term.job,
                indices,
            }));
            let succeeded = awaited.iter().all(|other| other.state == State::Completed);
            assert!(
                succeeded,
                "a job starts before what it depends on has succeeded: {}",
                task.label()
            );
            return;
        }
        let job = self.cluster.job(task.job).unwrap();
        let is_namesake =
            |other: &&Job| other.user == job.user && other.request.name == job.request.name;
        let first = now.jobs.iter().find(is_namesake).unwrap();
        assert_eq!(
            first.id, job.id,
            "a singleton starts before an earlier job of its name has ended"
        );
    }

    fn check_allocation(&mut self, task: &Task, attempt: &Attempt) {
        let resources = &task.request.resources;
        let gpus = resources
            .gpus
            .as_ref()
            .map_or(0, |gpus| gpus.count as usize);
        let is_split = resources.span_nodes && attempt.allocation.len() > 1;
        assert!(
            !is_split || split_notice(resources).is_some(),
            "a job is split without a word"
        );
        if gpus == 1 && resources.memory.is_none() {
            let share = &attempt.allocation[0];
            let given = (share.cpus, share.memory_mib);
            let usual = self
                .promises
                .defaults
                .entry(share.node.clone())
                .or_insert(given);
            assert_eq!(
                given, *usual,
                "what comes with a card depends on the neighbours"
            );
        }
    }

    fn is_away(&self, share: &NodeAllocation) -> bool {
        !share.released
            && self
                .cluster
                .node(&share.node)
                .is_ok_and(|state| state.silent_since.is_some())
    }

    /// For a signal that was acknowledged. `before` are the tasks that it was sent to.
    pub fn check_signal(&mut self, before: &[Task], signal: i32) {
        for attempt in before
            .iter()
            .filter(|task| task.state.holds_allocation())
            .flat_map(|task| &task.attempt)
        {
            self.expect_signal(attempt.id, &attempt.allocation, signal);
        }
    }

    pub fn expect_signal(&mut self, id: AttemptId, shares: &[NodeAllocation], signal: i32) {
        assert!(
            !shares.iter().any(|share| self.is_away(share)),
            "a signal is acknowledged while its node is away"
        );
        self.promises
            .signals
            .extend(shares.iter().map(|share| (id, share.node.clone(), signal)));
    }

    /// For an update that was acknowledged. `before` are all the tasks of its job.
    pub fn check_update(&mut self, before: &[Task]) {
        for old in before {
            let (_, new) = self.store.find_task(old.id).unwrap().unwrap();
            assert!(
                !old.state.is_final() || new == *old,
                "an update changes a finished task"
            );
            let (Some(was), Some(is)) = (&old.attempt, &new.attempt) else {
                continue;
            };
            if was.id != is.id {
                continue;
            }
            let fixed =
                |request: &Request| (request.warning, request.nice, request.dependency.clone());
            assert_eq!(
                fixed(&old.request),
                fixed(&new.request),
                "a running job takes what it cannot act on"
            );
            if let Some(deadline) = new
                .request
                .deadline
                .filter(|&at| Some(at) != old.request.deadline)
            {
                let ends_in_time = is
                    .time_limit
                    .is_some_and(|limit| is.started_at.plus_seconds(limit) <= deadline);
                assert!(ends_in_time, "a running job ignores its new deadline");
            }
            let is_extended =
                is.time_limit.unwrap_or(u64::MAX) > was.time_limit.unwrap_or(u64::MAX);
            let is_away = is.allocation.iter().any(|share| self.is_away(share));
            assert!(
                !(is_extended && is_away),
                "an extension is acknowledged while its node is away"
            );
        }
        self.check_history();
    }

    pub fn check_history(&mut self) {
        for task in self.tasks(None) {
            for attempt in self.store.attempts(task.id).unwrap() {
                if attempt.allocation.iter().all(|share| share.released)
                    && attempt.ended_at.is_some()
                {
                    let record = (
                        Attempt {
                            request: None,
                            ..attempt.clone()
                        },
                        Request::clone(task.request_of(&attempt)),
                    );
                    let first = self
                        .promises
                        .finished
                        .entry(attempt.id)
                        .or_insert(record.clone());
                    assert_eq!(record, *first, "the record of a finished attempt changes");
                }
            }
        }
    }

    /// Once every node has had all that the head has sent.
    pub fn check_nodes_are_up_to_date(&self) {
        for (node, worker) in &self.workers {
            for (id, run) in worker.live.iter().filter(|(_, run)| run.outcome.is_none()) {
                let attempt = self
                    .cluster
                    .task(id.task)
                    .and_then(|task| task.attempt.as_ref());
                if run.share.remote.is_some() {
                    let is_stopped = attempt
                        .filter(|own| own.id == *id)
                        .map(|own| own.stop.is_some());
                    assert!(
                        run.is_cancelled || is_stopped == Some(false),
                        "a forwarder is not up to date"
                    );
                    continue;
                }
                let attempt =
                    attempt.filter(|attempt| attempt.id == *id && attempt.state == State::Running);
                assert_eq!(
                    attempt.map(|attempt| attempt.time_limit),
                    Some(run.time_limit),
                    "{node} is not up to date"
                );
                let mut due = self
                    .promises
                    .signals
                    .iter()
                    .filter(|(other, on, _)| other == id && on == node);
                assert!(
                    due.all(|(.., signal)| run.signals.contains(signal)),
                    "an acknowledged signal is lost"
                );
            }
        }
    }

    /// Once everything has ended.
    pub fn check_outcomes(&mut self) {
        self.check_history();
        assert!(
            self.workers.values().all(|worker| worker.live.is_empty()),
            "something is left running"
        );
        for &id in &self.promises.submitted {
            let job = self
                .store
                .find_job(id)
                .unwrap()
                .unwrap_or_else(|| panic!("job {id} is lost"));
            let count = job.request.array.as_ref().map_or(1, IndexSet::len);
            assert_eq!(
                self.tasks(Some(id.into()))
                    .iter()
                    .map(Task::count)
                    .sum::<u64>(),
                count
            );
        }
        for task in self.tasks(None) {
            for attempt in self.store.attempts(task.id).unwrap() {
                let steps = self.store.steps(attempt.id).unwrap();
                assert!(
                    steps.iter().all(|step| step.state.is_final()),
                    "a step outlives its job"
                );
                if let Some(remote) = attempt.remote() {
                    self.check_remote_outcome(&attempt, remote);
                } else if !task.request.interactive {
                    self.check_outcome(&task, &attempt);
                }
            }
        }
    }

    fn check_outcome(&self, task: &Task, attempt: &Attempt) {
        let truth = self.workers[attempt.allocation[0].node.as_str()]
            .exits
            .get(&attempt.id);
        let Some(exit) = attempt.exit else {
            // The script was stopped, or its node was given up or lost its outcome.
            assert!(
                !matches!(attempt.state, State::Completed | State::Failed),
                "an outcome is made up: {attempt:?}"
            );
            return;
        };
        assert_eq!(
            Some(exit),
            truth.map(|&code| Exit::Code(code)),
            "an exit code is wrong"
        );
        // A script fails when another of its nodes does.
        let lost_a_node = exit != Exit::Code(0) && attempt.allocation.len() > 1;
        if lost_a_node || self.promises.requeued_themselves.contains(&attempt.id) {
            return;
        }
        let own_state = if exit == Exit::Code(0) {
            State::Completed
        } else {
            State::Failed
        };
        assert_eq!(attempt.state, own_state, "a script's own end is overruled");
        let ran_again = task.attempts > attempt.id.number;
        let is_retried = own_state == State::Failed && task.request_of(attempt).retries > 0;
        assert!(
            task.reruns.after_failure <= task.request.retries,
            "a task is retried too often"
        );
        assert!(
            !ran_again || is_retried || self.promises.requeued.contains(&attempt.id),
            "a finished job runs again unasked"
        );
    }
}
