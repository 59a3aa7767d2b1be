//! Changes what a job asked for. An update changes only what it names, and only where that can take effect. Finished
//! tasks and attempts keep the request that they ran with.

use super::{
    checks::{check_deadline, check_request, parse_dependency},
    dependencies::{self, ResolvedDependency},
    signals, tasks,
};
use crate::{
    cluster::{
        command::Applied,
        rejection::{Rejection, Unchangeable, UrgentCommand},
        state::Cluster,
    },
    model::{
        Actor, Archive, Attempt, Control, EventKind, Job, Request, ResourceRequest, Selector,
        State, Task, TaskId,
    },
    options::RequestEdit,
    scheduler::ExtensionCheck,
};
use std::sync::Arc;

/// What one task is to get.
struct TaskUpdate {
    task: TaskId,
    request: Arc<Request>,
    /// Set if the request has a new dependency.
    dependency: Option<ResolvedDependency>,
}

/// Applies the edit to the selected tasks that are unfinished, but for running ones that cannot act on it.
pub fn update(
    cluster: &mut Cluster,
    actor: &Actor,
    selector: &Selector,
    edit: &RequestEdit,
    summary: &str,
    archive: &dyn Archive,
) -> Result<Applied, Rejection> {
    let (job, indices) = tasks::locate_own(cluster, actor, selector, archive)?;
    let edited = |before: &Request| -> Result<Arc<Request>, Rejection> {
        let mut request = edit.applied_to(before)?;
        if let Some(what) = find_unchangeable(before, &request) {
            return Err(Rejection::Unchangeable(what));
        }
        check_request(cluster.view(), actor, &job.user, &mut request, Some(before))?;
        Ok(request.into())
    };
    let for_job = edited(&job.request)?;
    let mut applied = Applied::default();
    let mut updates = Vec::new();
    let extensions = ExtensionCheck::new(cluster.view());
    for task in cluster.tasks_of(job.id, indices.as_ref()) {
        let request = if task.request == job.request {
            for_job.clone()
        } else {
            edited(&task.request)?
        };
        if let Some(attempt) = &task.attempt
            && let Err(rejection) = check_while_running(cluster, task, attempt, &request)
        {
            applied.passed_over.push(rejection);
            continue;
        }
        match extensions.obstacle(task, &request) {
            Some(obstacle) if !actor.admin => {
                let rejection = Rejection::ExtensionInTheWay(task.label(), obstacle.into());
                applied.passed_over.push(rejection);
            }
            obstacle => {
                applied.overruled = applied.overruled.or(obstacle);
                updates.push(prepare(cluster, &job, task, request, archive)?);
            }
        }
    }
    drop(extensions);
    let Some(first) = updates.first() else {
        return Err(applied
            .passed_over
            .pop()
            .unwrap_or_else(|| Rejection::NothingToUpdate(selector.clone())));
    };
    if for_job.resources != job.request.resources {
        applied.new_request = Some(first.request.clone());
    }

    if indices.is_none() {
        cluster.set_job_request(&job, for_job);
    } else {
        // The throttle belongs to the whole array, whichever task was named.
        let throttled = Request {
            throttle: for_job.throttle,
            ..Request::clone(&job.request)
        };
        cluster.set_job_request(&job, throttled.into());
    }
    for update in updates {
        let Some(task) = cluster.split_off(update.task, indices.as_ref()) else {
            continue;
        };
        applied.tasks += cluster.known_task(task).count();
        cluster.log(
            task,
            Some(&actor.user),
            EventKind::Updated(summary.to_string()),
        );
        carry_out(cluster, TaskUpdate { task, ..update }, indices.is_some());
    }
    Ok(applied)
}

/// A rejection here is one of the whole update.
fn prepare(
    cluster: &Cluster,
    job: &Job,
    task: &Task,
    request: Arc<Request>,
    archive: &dyn Archive,
) -> Result<TaskUpdate, Rejection> {
    if changes_time(&task.request, &request) || request.begin != task.request.begin {
        let earliest_start = request.begin.unwrap_or_default().max(cluster.now());
        check_deadline(
            &request,
            task.attempt
                .as_ref()
                .map_or(earliest_start, |attempt| attempt.started_at),
        )?;
    }
    if let Some(attempt) = &task.attempt
        && changes_time(&task.request, &request)
    {
        let limit = cluster
            .settings()
            .time_limit(&request, &attempt.partition, attempt.started_at);
        // A shorter limit only takes effect late, as a cancellation does.
        if limit.unwrap_or(u64::MAX) > attempt.time_limit.unwrap_or(u64::MAX) {
            signals::check_reachable(cluster, task, &attempt.allocation, UrgentCommand::Extension)?;
        }
    }
    let mut dependency = None;
    if request.dependency != task.request.dependency
        && let Some(new) = parse_dependency(&request)?
    {
        dependency = Some(dependencies::resolve(
            cluster,
            new,
            job,
            task.indices.as_ref(),
            archive,
        )?);
    }
    Ok(TaskUpdate {
        task: task.id,
        request,
        dependency,
    })
}

/// `is_alone` if the update names only some tasks of its job.
fn carry_out(cluster: &mut Cluster, update: TaskUpdate, is_alone: bool) {
    let TaskUpdate {
        task: id,
        request,
        dependency,
    } = update;
    let task = cluster.known_task(id);
    if let Some(attempt) = &task.attempt
        && changes_time(&task.request, &request)
    {
        let limit = cluster
            .settings()
            .time_limit(&request, &attempt.partition, attempt.started_at);
        cluster.edit_attempt(id, |attempt| attempt.time_limit = limit);
        cluster.tell_nodes(id, &Control::TimeLimit(limit));
    }
    cluster.edit_task(id, |task| {
        if request.dependency.is_none() {
            task.dependency = None;
        }
        if request.chdir != task.request.chdir
            || request.resources.nodelist != task.request.resources.nodelist
        {
            task.avoided.clear();
        }
        task.updated_alone |= is_alone;
        task.request = request;
    });
    if let Some(dependency) = dependency {
        dependencies::set(cluster, id, dependency);
    }
    // It may have been told only now to give up on a dependency that has failed.
    dependencies::cancel_if_failed(cluster, id);
}

fn check_while_running(
    cluster: &Cluster,
    task: &Task,
    attempt: &Attempt,
    new: &Request,
) -> Result<(), Rejection> {
    if attempt.remote().is_some()
        && (without_changeable_fields(new) != without_changeable_fields(&task.request)
            || changes_time(&task.request, new)
            || (new.no_requeue, &new.qos) != (task.request.no_requeue, &task.request.qos))
    {
        return Err(Rejection::on_other_cluster(task));
    }
    let files_have_the_name = [&new.output, &new.error]
        .into_iter()
        .flatten()
        .any(|pattern| pattern.contains("%x"));
    if without_changeable_fields(new) != without_changeable_fields(&task.request)
        || (files_have_the_name && new.name != task.request.name)
    {
        return Err(Rejection::FixedWhileRunning(task.label()));
    }
    if !changes_time(&task.request, new) {
        return Ok(());
    }
    if task.state == State::Completing {
        return Err(Rejection::TimeFixedWhileEnding(task.label()));
    }
    if let Some(partition) = cluster.settings().partition(&attempt.partition)
        && !partition.allows_time(new.resources.time_limit)
    {
        let most = partition.max_time.unwrap_or_default();
        return Err(Rejection::ExtensionTooLong {
            job: task.label(),
            partition: partition.name.clone(),
            most,
        });
    }
    Ok(())
}

fn changes_time(old: &Request, new: &Request) -> bool {
    new.resources.time_limit != old.resources.time_limit || new.deadline != old.deadline
}

/// Blanks the fields that a running task can still change. What is left is fixed, as any new option is by default.
fn without_changeable_fields(request: &Request) -> Request {
    let resources = ResourceRequest::clone(&request.resources);
    Request {
        resources: ResourceRequest {
            time_limit: None,
            keep_together: false,
            ..resources
        }
        .into(),
        deadline: None,
        name: String::new(),
        no_requeue: false,
        retries: 0,
        timeout_requeues: 0,
        throttle: None,
        mail_user: None,
        mail_types: Vec::new(),
        comment: None,
        commit: None,
        qos: None,
        wckey: None,
        ..request.clone()
    }
}

fn find_unchangeable(old: &Request, new: &Request) -> Option<Unchangeable> {
    if new.array != old.array || new.hold != old.hold {
        Some(Unchangeable::IndicesOrHold)
    } else if new.array.is_none() && new.throttle != old.throttle {
        Some(Unchangeable::ThrottleWithoutArray)
    } else if new.snapshot.is_some() && new.chdir != old.chdir {
        Some(Unchangeable::FolderOfSnapshot)
    } else if new.interactive && !new.no_requeue {
        Some(Unchangeable::RequeueOfInteractive)
    } else if new.interactive
        && [&new.input, &new.output, &new.error] != [&old.input, &old.output, &old.error]
    {
        Some(Unchangeable::FilesOfInteractive)
    } else {
        None
    }
}
