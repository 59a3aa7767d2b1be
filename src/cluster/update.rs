//! Changing what a job asked for.

use super::{Cluster, submit::parse_dependency};
use crate::model::{Actor, Archive, Code, Control, Refusal, Request, Selector, Shape, Task, units};
use std::sync::Arc;

impl Cluster {
    /// Applies `change` to all the selected tasks that are unfinished, or to none. Returns how many they are.
    pub fn update(
        &mut self,
        actor: &Actor,
        selector: &Selector,
        change: &dyn Fn(&Request) -> Result<Request, Refusal>,
        summary: &str,
        archive: &dyn Archive,
    ) -> Result<u64, Refusal> {
        let (job, indices) = self.locate_own(actor, selector, archive)?;
        let changed = |before: &Request| {
            let mut request = change(before)?;
            if request.array != before.array || request.hold != before.hold {
                return Err(Refusal::invalid(
                    "neither the indices nor the hold can be updated; use cancel, hold or release",
                ));
            }
            self.check_request(actor, &job.user, &mut request, Some(before)).map(|()| Arc::new(request))
        };
        let for_job = changed(&job.request)?;
        let tasks = self.unfinished_among(&job, indices.as_ref());
        let (mut plan, mut refusal) = (Vec::new(), None);
        for task in tasks {
            let request = if task.request == job.request { for_job.clone() } else { changed(&task.request)? };
            if let Err(why) = self.check_while_running(&task, &request) {
                refusal = Some(why);
                continue;
            }
            let dependency = (request.dependency != task.request.dependency).then(|| parse_dependency(&request));
            let resolve =
                |new: Option<_>| new.map(|d| self.resolve(d, &job, task.indices.as_ref(), archive)).transpose();
            plan.push((task.id, request, dependency.transpose()?.map(resolve).transpose()?));
        }
        if plan.is_empty() {
            return Err(
                refusal.unwrap_or_else(|| Code::AlreadyEnded.because(format!("job {selector} has already ended")))
            );
        }

        // The throttle belongs to the whole array, whichever task was named.
        let throttled = || Arc::new(Request { throttle: for_job.throttle, ..Request::clone(&job.request) });
        let mut updated = job.clone();
        updated.request = if indices.is_none() { for_job.clone() } else { throttled() };
        self.waiting.forget_job(&job);
        self.changed_jobs.insert(job.id);
        self.insert_job(updated);
        // Tasks that keep their request must now store it themselves.
        self.tasks_of(job.id).map(|task| task.id).collect::<Vec<_>>().into_iter().for_each(|id| self.edit(id, |_| ()));
        let mut count = 0;
        for (id, request, dependency) in plan {
            let Some(id) = self.isolate(id, indices.as_ref()) else { continue };
            count += self.tasks[&id].count();
            self.set_request(id, request);
            match dependency {
                Some(Some(resolved)) => self.set_dependency(id, resolved),
                Some(None) => self.edit(id, |task| task.dependency = None),
                None => {}
            }
            self.log(id, "updated", Some(&actor.user), summary);
        }
        Ok(count)
    }

    fn set_request(&mut self, id: u64, request: Arc<Request>) {
        let task = &self.tasks[&id];
        let new_limit = request.resources.time_limit != task.request.resources.time_limit;
        let attempt = task.attempt.as_ref().filter(|_| new_limit);
        let limit = attempt.map(|attempt| self.time_limit(&request, &attempt.partition, attempt.started_at));
        self.edit(id, |task| {
            task.request = request;
            task.attempt.iter_mut().zip(limit).for_each(|(attempt, limit)| attempt.time_limit = limit);
        });
        limit.into_iter().for_each(|limit| self.tell_nodes(id, &Control::TimeLimit(limit)));
    }

    fn check_while_running(&self, task: &Task, new: &Request) -> Result<(), Refusal> {
        let Some(attempt) = &task.attempt else { return Ok(()) };
        let fixed = |request: &Request| {
            let resources = Shape { time_limit: None, ..Shape::clone(&request.resources) };
            (
                resources,
                request.preemptible,
                request.account.clone(),
                [&request.chdir, &request.input, &request.output, &request.error].map(Clone::clone),
            )
        };
        let named_after_job = [&new.output, &new.error].into_iter().flatten().any(|pattern| pattern.contains("%x"));
        let label = task.label();
        if fixed(new) != fixed(&task.request) || (named_after_job && new.name != task.request.name) {
            return Err(Code::Conflict.because(format!(
                "job {label} is already running, so its resources, account and files are fixed; requeue it with a hold first"
            )));
        }
        let partition = self.settings.partition(&attempt.partition);
        match partition.filter(|partition| !partition.allows_time(new.resources.time_limit)) {
            Some(partition) => {
                let most = units::duration(partition.max_time.unwrap_or_default());
                Err(Code::TimeLimit
                    .because(format!("job {label} runs in {}, which allows at most {most}", partition.name)))
            }
            None => Ok(()),
        }
    }
}
