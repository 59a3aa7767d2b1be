//! Keeps an array off a node, or off some of its GPUs, where its tasks fail at once although they work elsewhere.
//!
//! A broken box frees itself within seconds, so it would be given the whole array. The rule needs no cause, and binds
//! only that array, since its script may be what is wrong.
//!
//! 1. After a streak of quick failures, the array avoids the place, if it has another.
//! 2. Once later tasks have succeeded elsewhere, its owner and the admins are told.
//! 3. Now and then one task tries the place again, and if that works the array has it back.

use crate::{
    cluster::state::Cluster,
    model::{
        ArrayFailures, Attempt, EventKind, FailureStreak, IndexSet, Job, JobId, NodeAllocation,
        Place, State, Task, TaskId, limits::QUICK_FAILURE_SECONDS,
    },
    scheduler::{PlacementRequest, check_feasible, fits_nodes_in_service},
};

const SHORTEST_STREAK: u64 = 3;
/// A streak counts only if the array's own rate of failure would give one so long at most this often.
const CHANCE: f64 = 0.001;
const SUCCESSES_BEFORE_A_REPORT: u32 = 3;
const FIRST_PAUSE_SECONDS: u64 = 60;
const LONGEST_PAUSE_SECONDS: u64 = 24 * 3600;
/// Once a trial has borne a report out, the pause before the next is as long as after so many trials.
const TRIALS_SKIPPED_BY_A_REPORT: u32 = 3;

/// For a task that has just ended or is about to be retried, with its last attempt.
pub fn note_end(cluster: &mut Cluster, id: TaskId) {
    let task = cluster.known_task(id);
    let job = cluster.view().job_of(task);
    // What happens on another cluster says nothing about the lab's nodes.
    let Some(attempt) = task
        .attempt
        .as_ref()
        .filter(|attempt| attempt.remote().is_none())
    else {
        return;
    };
    let ran_seconds = attempt
        .ended_at
        .map_or(0, |end| end.seconds_since(attempt.started_at));
    let is_quick = ran_seconds < QUICK_FAILURE_SECONDS;
    let failed_quickly = attempt.state == State::Failed && is_quick;
    if job.request.array.is_none() || (job.failures.is_none() && !failed_quickly) {
        return;
    }
    let mut failures = job.failures.as_deref().cloned().unwrap_or_default();
    if let Some(place) = place_of(task, attempt) {
        if failed_quickly {
            add_failure(cluster, job, &mut failures, attempt, place);
        } else if attempt.state == State::Completed || !is_quick {
            end_streak_at(&mut failures, attempt, &place);
        }
    }
    if attempt.state == State::Completed {
        for streak in &mut failures.streaks {
            if attempt.started_at >= streak.last_failure_at {
                streak.successes_elsewhere += 1;
            }
        }
    }
    let job = job.clone();
    report(cluster, &job, &mut failures, id);
    settle(cluster, &job, failures);
}

/// Does what has fallen due for the job.
pub fn review(cluster: &mut Cluster, id: JobId) {
    let now = cluster.now();
    let Some(job) = cluster.job(id).cloned() else {
        return;
    };
    let Some(mut failures) = job.failures.as_deref().cloned() else {
        return;
    };
    if failures.review_at.is_none_or(|at| at > now) {
        return;
    }
    failures.review_at = None;
    for (attempt, place) in running(cluster, id) {
        if now.seconds_since(attempt.started_at) >= QUICK_FAILURE_SECONDS {
            end_streak_at(&mut failures, attempt, &place);
        }
    }
    if failures.next_trial_at.is_some_and(|at| at <= now) {
        choose_trial(cluster, id, &mut failures);
    }
    settle(cluster, &job, failures);
}

/// The node has been rebooted or resumed, so every array may try it again.
pub fn excuse_node(cluster: &mut Cluster, node: &str) {
    let jobs = cluster.view().jobs.values();
    let concerned: Vec<JobId> = jobs
        .filter(|job| job.failures.is_some())
        .map(|job| job.id)
        .collect();
    for id in concerned {
        excuse(cluster, id, Some(node));
    }
}

/// Forgets the job's streaks on `node`, or without one all of them.
pub fn excuse(cluster: &mut Cluster, id: JobId, node: Option<&str>) {
    let Some(job) = cluster.job(id).cloned() else {
        return;
    };
    let Some(mut failures) = job.failures.as_deref().cloned() else {
        return;
    };
    let is_meant = |streak: &mut FailureStreak| node.is_none_or(|node| node == streak.place.node);
    for streak in failures.streaks.extract_if(.., is_meant) {
        failures.excused += streak.tasks;
    }
    settle(cluster, &job, failures);
}

/// `None` for an attempt on several nodes, whose failure could be any one's.
fn place_of(task: &Task, attempt: &Attempt) -> Option<Place> {
    let [share @ NodeAllocation { remote: None, .. }] = &attempt.allocation[..] else {
        return None;
    };
    let mut place = Place::whole(share.node.clone());
    if task.request.resources.wants_gpus() {
        place.gpus = share.gpus.clone();
    }
    Some(place)
}

fn running(cluster: &Cluster, job: JobId) -> impl Iterator<Item = (&Attempt, Place)> {
    cluster.tasks_of(job, None).filter_map(|task| {
        let attempt = task.running_attempt()?;
        Some((attempt, place_of(task, attempt)?))
    })
}

fn pending(cluster: &Cluster, job: JobId) -> impl Iterator<Item = &Task> {
    let tasks = cluster.tasks_of(job, None);
    tasks.filter(|task| task.state == State::Pending && task.attempt.is_none())
}

fn add_failure(
    cluster: &Cluster,
    job: &Job,
    failures: &mut ArrayFailures,
    attempt: &Attempt,
    place: Place,
) {
    let on_node = |streak: &&FailureStreak| streak.place.node == place.node;
    let node_works = failures
        .streaks
        .iter()
        .filter(on_node)
        .any(|streak| streak.node_works);
    let mut streak = FailureStreak {
        place: place.clone(),
        tasks: 1,
        since: attempt.started_at,
        last_failure_at: cluster.now(),
        node_works,
        ..FailureStreak::default()
    };
    for earlier in failures
        .streaks
        .extract_if(.., |earlier| earlier.place.overlaps(&place))
    {
        streak.absorb(&earlier);
    }
    failures.streaks.push(streak);

    // The failures that belong to no streak are taken to be the script's own.
    let in_streaks: u64 = failures.streaks.iter().map(|streak| streak.tasks).sum();
    let failed = job.counts.of(State::Failed);
    let own = failed.saturating_sub(in_streaks + failures.excused);
    let own_rate = own as f64 / (own + job.counts.of(State::Completed) + 1) as f64;
    let is_long = |tasks: u64| tasks >= SHORTEST_STREAK && own_rate.powf(tasks as f64) <= CHANCE;
    let tasks_on_node = failures
        .streaks
        .iter()
        .filter(on_node)
        .map(|streak| streak.tasks)
        .sum();
    let node_fails = !node_works && is_long(tasks_on_node);
    for streak in &mut failures.streaks {
        if streak.place.node == place.node {
            streak.successes_elsewhere = 0;
            streak.is_avoided |= node_fails || is_long(streak.tasks);
        }
    }
}

/// The attempt has worked at the place. One that started before a streak did proves nothing about it.
fn end_streak_at(failures: &mut ArrayFailures, attempt: &Attempt, place: &Place) {
    failures.streaks.retain_mut(|streak| {
        if streak.place.node != place.node || attempt.started_at < streak.since {
            return true;
        }
        streak.node_works = true;
        streak.is_avoided &= streak.tasks >= SHORTEST_STREAK;
        !streak.place.overlaps(place)
    });
}

fn report(cluster: &mut Cluster, job: &Job, failures: &mut ArrayFailures, task: TaskId) {
    // An array that has ended will give no more evidence.
    let needed = match job.ended_at {
        Some(_) => 1,
        None => SUCCESSES_BEFORE_A_REPORT,
    };
    for FailureStreak {
        place,
        tasks,
        is_reported,
        successes_elsewhere,
        ..
    } in failures.avoided()
    {
        if is_reported || successes_elsewhere < needed {
            continue;
        }
        for streak in &mut failures.streaks {
            streak.is_reported |= streak.place.overlaps(&place);
        }
        cluster.log_for_job(job.id, task, EventKind::FailsAt { place, tasks });
    }
}

/// Splits one task off, unless the last such task still waits.
fn choose_trial(cluster: &mut Cluster, job: JobId, failures: &mut ArrayFailures) {
    if pending(cluster, job).any(|task| failures.trial == Some(task.id)) {
        return;
    }
    let is_in_queue = |task: &&Task| cluster.view().queue.find(task.id).is_some();
    let Some(task) = pending(cluster, job).find(is_in_queue) else {
        return;
    };
    let first = task.indices.as_ref().and_then(IndexSet::first);
    failures.trial = cluster.split_off(task.id, first.map(IndexSet::one).as_ref());
    failures.trials += 1;
    if failures.streaks.iter().any(|streak| streak.is_reported) {
        failures.trials = failures.trials.max(TRIALS_SKIPPED_BY_A_REPORT);
    }
    failures.next_trial_at = None;
}

/// Gives up the avoidance if it has no point, sets the timers, and stores the result.
fn settle(cluster: &mut Cluster, job: &Job, mut failures: ArrayFailures) {
    match other_places(cluster, job, &failures) {
        OtherPlaces::Usable => {}
        OtherPlaces::OutOfService => {
            failures.excused += failures
                .streaks
                .drain(..)
                .map(|streak| streak.tasks)
                .sum::<u64>();
        }
        OtherPlaces::None => failures.streaks.clear(),
    }
    let now = cluster.now();
    if !failures.avoided().is_empty() {
        let pause = FIRST_PAUSE_SECONDS
            .saturating_mul(4_u64.saturating_pow(failures.trials))
            .min(LONGEST_PAUSE_SECONDS);
        failures
            .next_trial_at
            .get_or_insert(now.plus_seconds(pause));
        failures
            .review_at
            .get_or_insert(now.plus_seconds(QUICK_FAILURE_SECONDS));
    } else {
        failures = ArrayFailures {
            streaks: failures.streaks,
            excused: failures.excused,
            ..ArrayFailures::default()
        };
    }
    let is_needed = job.ended_at.is_none() && failures != ArrayFailures::default();
    cluster.set_array_failures(job.id, is_needed.then(|| failures.into()));
}

/// Where else the array's waiting tasks could run.
enum OtherPlaces {
    /// Now, or once other jobs have ended.
    Usable,
    OutOfService,
    None,
}

fn other_places(cluster: &Cluster, job: &Job, failures: &ArrayFailures) -> OtherPlaces {
    let streaks = failures.avoided();
    let avoided: Vec<Place> = streaks.iter().map(|streak| streak.place.clone()).collect();
    let Some(task) = pending(cluster, job.id)
        .next()
        .filter(|_| !avoided.is_empty())
    else {
        return OtherPlaces::Usable;
    };
    let view = cluster.view();
    let request = PlacementRequest {
        avoided: &avoided,
        ..PlacementRequest::of(&task.request.resources, &job.user)
    };
    if check_feasible(view, request).is_err() {
        return OtherPlaces::None;
    }
    let is_reported = streaks.iter().any(|streak| streak.is_reported);
    let runs_elsewhere = running(cluster, job.id)
        .any(|(_, place)| !avoided.iter().any(|other| other.overlaps(&place)));
    if is_reported || runs_elsewhere || fits_nodes_in_service(view, request) {
        OtherPlaces::Usable
    } else {
        OtherPlaces::OutOfService
    }
}
