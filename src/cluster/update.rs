//! Changing what a job asked for. Finished tasks and attempts keep the request that they ran with.

use super::{
    Cluster,
    dependencies::Resolved,
    submit::{check_deadline, parse_dependency, split_notice},
};
use crate::model::{
    Actor, Archive, Attempt, Code, Control, Job, Refusal, Request, ResourceRequest, Selector,
    State, Task, TaskId, units,
};
use std::sync::Arc;

#[derive(Debug)]
pub struct Updated {
    pub tasks: u64,
    pub notices: Vec<String>,
}

/// What one task is to get.
struct Planned {
    task: TaskId,
    request: Arc<Request>,
    /// Only looked at if the request has another dependency than before.
    dependency: Option<Resolved>,
}

impl Cluster {
    /// Applies `change` to the selected tasks that are unfinished, but for running ones that cannot act on it.
    pub fn update(
        &mut self,
        actor: &Actor,
        selector: &Selector,
        change: &dyn Fn(&Request) -> Result<Request, Refusal>,
        summary: &str,
        archive: &dyn Archive,
    ) -> Result<Updated, Refusal> {
        let (job, indices) = self.locate_own(actor, selector, archive)?;
        let changed = |before: &Request| {
            let mut request = change(before)?;
            check_changeable(before, &request)?;
            self.check_request(actor, &job.user, &mut request, Some(before))?;
            Ok::<_, Refusal>(Arc::new(request))
        };
        let for_job = changed(&job.request)?;
        let mut plan = Vec::new();
        let mut passed_over = Vec::new();
        for task in self.unfinished_among(&job, indices.as_ref()) {
            let request = if task.request == job.request {
                for_job.clone()
            } else {
                changed(&task.request)?
            };
            match task
                .attempt
                .as_ref()
                .map(|attempt| self.check_while_running(&task, attempt, &request))
            {
                Some(Err(refusal)) => passed_over.push(refusal),
                _ => plan.push(self.plan_update(&job, &task, request, archive)?),
            }
        }
        if plan.is_empty() {
            let ended = || Code::AlreadyEnded.because(format!("job {selector} has already ended"));
            return Err(passed_over.pop().unwrap_or_else(ended));
        }

        let mut notices = Vec::new();
        if let Some(refusal) = passed_over.first() {
            let tasks = units::counted(passed_over.len() as u64, "running task");
            notices.push(format!("this leaves out {tasks}: {refusal}"));
        }
        if for_job.resources != job.request.resources {
            notices.extend(split_notice(&plan[0].request.resources));
        }
        // The throttle belongs to the whole array, whichever task was named.
        let throttled = || {
            Arc::new(Request {
                throttle: for_job.throttle,
                ..Request::clone(&job.request)
            })
        };
        self.set_jobs_request(
            &job,
            if indices.is_none() {
                for_job.clone()
            } else {
                throttled()
            },
        );
        let mut tasks = 0;
        for planned in plan {
            let Some(task) = self.isolate(planned.task, indices.as_ref()) else {
                continue;
            };
            tasks += self.tasks[&task].count();
            self.log(task, "updated", Some(&actor.user), summary);
            self.set_request(Planned { task, ..planned }, indices.is_some());
        }
        Ok(Updated { tasks, notices })
    }

    /// A refusal here is one of the whole update.
    fn plan_update(
        &self,
        job: &Job,
        task: &Task,
        request: Arc<Request>,
        archive: &dyn Archive,
    ) -> Result<Planned, Refusal> {
        if changes_time(&task.request, &request) || request.begin != task.request.begin {
            let start = request.begin.unwrap_or_default().max(self.now);
            check_deadline(
                &request,
                task.attempt
                    .as_ref()
                    .map_or(start, |attempt| attempt.started_at),
            )?;
        }
        if let Some(attempt) = task
            .attempt
            .as_ref()
            .filter(|_| changes_time(&task.request, &request))
        {
            let limit = self.time_limit(&request, &attempt.partition, attempt.started_at);
            // A shorter limit only takes effect late, as a cancellation does.
            if limit.unwrap_or(u64::MAX) > attempt.time_limit.unwrap_or(u64::MAX) {
                self.check_reachable(&task.label(), &attempt.allocation, "the extension")?;
            }
        }
        let mut dependency = None;
        if request.dependency != task.request.dependency
            && let Some(new) = parse_dependency(&request)?
        {
            dependency = Some(self.resolve(new, job, task.indices.as_ref(), archive)?);
        }
        Ok(Planned {
            task: task.id,
            request,
            dependency,
        })
    }

    fn set_jobs_request(&mut self, job: &Job, request: Arc<Request>) {
        let updated = Job {
            request,
            ..job.clone()
        };
        if updated.request.name != job.request.name {
            self.waiting.rename(job, &updated);
        }
        self.changed_jobs.insert(job.id);
        self.insert_job(updated);
    }

    fn set_request(
        &mut self,
        Planned {
            task: id,
            request,
            dependency,
        }: Planned,
        is_alone: bool,
    ) {
        let task = &self.tasks[&id];
        let attempt = task
            .attempt
            .as_ref()
            .filter(|_| changes_time(&task.request, &request));
        let limit = attempt
            .map(|attempt| self.time_limit(&request, &attempt.partition, attempt.started_at));
        self.edit(id, |task| {
            if let Some((attempt, limit)) = task.attempt.as_mut().zip(limit) {
                attempt.time_limit = limit;
            }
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
        if let Some(limit) = limit {
            self.tell_nodes(id, &Control::TimeLimit(limit));
        }
        if let Some(dependency) = dependency {
            self.set_dependency(id, dependency);
        }
        // It may have been told only now to give up on a dependency that has failed.
        self.cancel_if_hopeless(id);
    }

    fn check_while_running(
        &self,
        task: &Task,
        attempt: &Attempt,
        new: &Request,
    ) -> Result<(), Refusal> {
        let label = task.label();
        let named_after_job = [&new.output, &new.error]
            .into_iter()
            .flatten()
            .any(|pattern| pattern.contains("%x"));
        if fixed_at_start(new) != fixed_at_start(&task.request)
            || (named_after_job && new.name != task.request.name)
        {
            return Err(Code::Conflict.because(format!(
                "job {label} is already running, so only its time limit, deadline, labels, mail, requeueing and a name \
                 that no file has can change; requeue it with a hold first"
            )));
        }
        if !changes_time(&task.request, new) {
            return Ok(());
        }
        if task.state == State::Completing {
            return Err(Code::Conflict.because(format!(
                "job {label} is already ending, so its time cannot change"
            )));
        }
        let partition = self.settings.partition(&attempt.partition);
        match partition.filter(|partition| !partition.allows_time(new.resources.time_limit)) {
            Some(partition) => {
                let most = units::duration(partition.max_time.unwrap_or_default());
                Err(Code::TimeLimit.because(format!(
                    "job {label} runs in {}, which allows at most {most}",
                    partition.name
                )))
            }
            None => Ok(()),
        }
    }
}

fn changes_time(old: &Request, new: &Request) -> bool {
    new.resources.time_limit != old.resources.time_limit || new.deadline != old.deadline
}

/// Without what a running task can act on. A new option is fixed unless it is listed here.
fn fixed_at_start(request: &Request) -> Request {
    Request {
        resources: ResourceRequest {
            time_limit: None,
            keep_together: false,
            ..ResourceRequest::clone(&request.resources)
        }
        .into(),
        deadline: None,
        name: String::new(),
        no_requeue: false,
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

/// Refuses what no task of this kind could act on.
fn check_changeable(old: &Request, new: &Request) -> Result<(), Refusal> {
    let detail = if new.array != old.array || new.hold != old.hold {
        "neither the indices nor the hold can be updated; use cancel, hold or release"
    } else if new.array.is_none() && new.throttle != old.throttle {
        "throttle: the job is not an array; remove it"
    } else if new.snapshot.is_some() && new.chdir != old.chdir {
        "chdir: the job runs in its snapshot; submit it again from the other folder"
    } else if new.interactive && !new.no_requeue {
        "requeue: an interactive job has no script to run again; remove it"
    } else if new.interactive
        && [&new.input, &new.output, &new.error] != [&old.input, &old.output, &old.error]
    {
        "the files of an interactive job are its client's to choose; start it again"
    } else {
        return Ok(());
    };
    Err(Refusal::invalid(detail))
}
