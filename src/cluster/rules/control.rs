//! What people do to jobs that exist: cancel, hold, release, requeue and signal.

use super::{array_failures, attempts, dependencies, outcomes, requeue, signals, tasks};
use crate::{
    cluster::{
        command::Action,
        rejection::{Rejection, UrgentCommand},
        state::Cluster,
    },
    model::{
        Actor, Archive, Cause, EventKind, Hold, Selector, State, Stop, StopKind, Task, TaskId,
    },
};

/// Acts on all the selected tasks that the action can apply to, or on none. Returns how many they are.
pub fn control(
    cluster: &mut Cluster,
    actor: &Actor,
    selector: &Selector,
    states: &[State],
    action: Action,
    archive: &dyn Archive,
) -> Result<u64, Rejection> {
    let (job, indices) = tasks::locate_own(cluster, actor, selector, archive)?;
    let is_wanted = |state| states.is_empty() || states.contains(&state);
    let mut selected: Vec<Task> = cluster
        .tasks_of(job.id, indices.as_ref())
        .cloned()
        .collect();
    let any_unfinished = !selected.is_empty();
    if let Action::Requeue { .. } = action {
        requeue::check_repeatable(&job, selector, archive)?;
        let final_states = State::all_where(|state| state.is_final() && is_wanted(state));
        selected.extend(archive.tasks(job.id, indices.as_ref(), &final_states)?);
    }
    selected.retain(|task| is_wanted(task.state) && applies_to(action, task));
    // A hold or a signal would not reach them. An array's other tasks can still be held.
    let mut elsewhere = selected.iter().filter(|task| task.forwarded().is_some());
    let is_in_vain = match action {
        Action::Signal { .. } => true,
        Action::Hold { .. } => selected.iter().all(|task| task.forwarded().is_some()),
        _ => false,
    };
    if is_in_vain && let Some(task) = elsewhere.next() {
        return Err(Rejection::on_other_cluster(task));
    }
    if let Action::Hold { .. } = action {
        selected.retain(|task| task.forwarded().is_none());
    }
    if selected.is_empty() {
        return Err(nothing_to_do(
            selector.clone(),
            states,
            action,
            any_unfinished,
        ));
    }

    let mut checked = Vec::new();
    for task in selected {
        check_allowed(cluster, actor, &task, action)?;
        // Nobody tells a finished task what becomes of the jobs that it depends on.
        let dependency = match task.dependency.clone() {
            Some(stale) if task.state.is_final() => Some(dependencies::resolve(
                cluster,
                stale,
                &job,
                task.indices.as_ref(),
                archive,
            )?),
            _ => None,
        };
        checked.push((task, dependency));
    }

    let owner = job.user.clone();
    let job_id = job.id;
    cluster.load_job(job);
    if let Action::Release = action {
        array_failures::excuse(cluster, job_id, None);
    }
    let mut count = 0;
    for (task, dependency) in checked {
        let id = task.id;
        if task.state.is_final() {
            cluster.load_task(task);
        }
        let Some(id) = cluster.split_off(id, indices.as_ref()) else {
            continue;
        };
        count += cluster.known_task(id).count();
        act(cluster, actor, &owner, id, action);
        if let Some(dependency) = dependency {
            dependencies::set(cluster, id, dependency);
        }
    }
    Ok(count)
}

fn applies_to(action: Action, task: &Task) -> bool {
    match action {
        Action::Cancel | Action::Hold { .. } | Action::Release => !task.state.is_final(),
        Action::Requeue { .. } => task.state != State::Pending,
        Action::Signal { .. } => task.state.holds_allocation(),
    }
}

fn nothing_to_do(
    selector: Selector,
    states: &[State],
    action: Action,
    any_unfinished: bool,
) -> Rejection {
    if !states.is_empty() {
        Rejection::NoTaskInStates(selector, states.to_vec())
    } else if let Action::Requeue { .. } = action {
        Rejection::AlreadyWaiting(selector)
    } else if any_unfinished {
        Rejection::NotRunningYet(selector)
    } else {
        Rejection::AlreadyEnded(selector)
    }
}

fn check_allowed(
    cluster: &Cluster,
    actor: &Actor,
    task: &Task,
    action: Action,
) -> Result<(), Rejection> {
    let changes_hold = matches!(
        action,
        Action::Release | Action::Hold { .. } | Action::Requeue { hold: true, .. }
    );
    if let Some(hold) = &task.hold
        && changes_hold
        && hold.by_admin
        && !actor.admin
    {
        return Err(Rejection::HeldByAdmin {
            job: task.label(),
            by: hold.by.clone(),
        });
    }
    match (action, &task.attempt) {
        (Action::Requeue { from, .. }, _) => requeue::check(cluster, task, from),
        (Action::Signal { .. }, Some(attempt)) => {
            signals::check_reachable(cluster, task, &attempt.allocation, UrgentCommand::Signal)
        }
        _ => Ok(()),
    }
}

fn act(cluster: &mut Cluster, actor: &Actor, owner: &str, id: TaskId, action: Action) {
    let user = &actor.user;
    match action {
        Action::Cancel => {
            let cause = Cause::Cancelled { by: user.clone() };
            let by = Some(user.clone());
            if cluster.known_task(id).running_attempt().is_some() {
                attempts::stop(
                    cluster,
                    id,
                    Stop {
                        kind: StopKind::Cancel,
                        cause,
                        by,
                    },
                );
                outcomes::end_if_cluster_is_gone(cluster, id);
            } else {
                tasks::cancel_pending(cluster, id, cause, by);
            }
        }
        Action::Hold { for_owner } => {
            let hold = Hold {
                by: user.clone(),
                by_admin: user != owner && !for_owner,
            };
            cluster.edit_task(id, |task| task.hold = Some(hold));
            cluster.log(id, Some(user), EventKind::Held);
        }
        Action::Release => {
            if cluster.known_task(id).hold.is_some() {
                cluster.log(id, Some(user), EventKind::Released);
            }
            cluster.edit_task(id, |task| {
                task.backoff = None;
                task.hold = None;
            });
        }
        Action::Requeue { hold, from } => {
            requeue::requeue(cluster, actor, id, from);
            if hold {
                act(cluster, actor, owner, id, Action::Hold { for_owner: false });
            }
        }
        Action::Signal { signal, target } => {
            signals::send(cluster, id, signal, target, None);
            cluster.log(id, Some(user), EventKind::Signalled(signal));
        }
    }
}
