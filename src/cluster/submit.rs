//! Taking a job in.

use super::{Cluster, dependencies::Resolved, room::Room};
use crate::model::{
    Actor, Archive, Code, Dependency, Hold, Job, JobId, NodeAllocation, Refusal, Request,
    ResourceRequest, State, StateCounts, Task, Time, units,
};
use std::sync::Arc;

pub struct Submission {
    pub request: Request,
    /// Digests, as in [`Job`].
    pub script: String,
    pub environment: Option<String>,
}

/// Where a job would run.
pub struct Forecast {
    pub partition: String,
    /// Empty while no node has joined.
    pub allocation: Vec<NodeAllocation>,
    pub at_once: bool,
    pub expected_start: Option<Time>,
    pub notice: Option<String>,
}

impl Cluster {
    pub fn submit(
        &mut self,
        actor: &Actor,
        submission: Submission,
        archive: &dyn Archive,
    ) -> Result<JobId, Refusal> {
        let (mut job, dependency) = self.admit(actor, submission, archive)?;
        job.share_resources(&mut self.recent_resources);
        let id = job.id;
        let task = first_task(&job);
        self.last_id = id;
        self.insert_job(job);
        self.insert_task(task);
        self.changed_jobs.insert(id);
        self.changed_tasks.insert(id);
        // Only the first of a group is tried, except that preemptible jobs yield to all of it.
        self.may_schedule |= self
            .queue
            .leader_of(id)
            .is_some_and(|leader| leader == id || self.books.preemptible > 0);
        self.log(id, "submitted", Some(&actor.user), "");
        if let Some(dependency) = dependency {
            self.set_dependency(id, dependency);
        }
        Ok(id)
    }

    /// Checks a job as [`Cluster::submit`] would, and changes nothing.
    pub fn rehearse(
        &mut self,
        actor: &Actor,
        submission: Submission,
        archive: &dyn Archive,
    ) -> Result<Forecast, Refusal> {
        let (job, dependency) = self.admit(actor, submission, archive)?;
        let place = |rooms: Vec<Room>| self.place(&job.request.resources, &job.user, &[], &rooms);
        let now = place(self.free_rooms());
        let at_once = now.is_some();
        let first = || {
            (
                job.request
                    .resources
                    .partitions
                    .first()
                    .cloned()
                    .unwrap_or_default(),
                Vec::new(),
            )
        };
        let (partition, allocation) = now
            .or_else(|| place(self.ideal_rooms(|_| true)))
            .unwrap_or_else(first);
        let notice = split_notice(&job.request.resources);
        let is_free_to_start = dependency.is_none() && !job.request.hold;
        let expected_start = is_free_to_start
            .then(|| self.expected_start_of(job, at_once))
            .flatten();
        Ok(Forecast {
            partition,
            allocation,
            at_once,
            expected_start,
            notice,
        })
    }

    /// Lets the job stand in the queue for the length of one forecast.
    fn expected_start_of(&mut self, job: Job, has_room: bool) -> Option<Time> {
        let id = job.id;
        let task = first_task(&job);
        let begin = job.request.begin.unwrap_or_default();
        self.queue.insert(&task, &job, self.now, self.now);
        self.jobs.insert(id, job.into());
        self.tasks.insert(id, task.into());
        // The forecast leaves out gap-filling, and the plan does not.
        let start = match has_room && self.would_start(id) {
            true => Some(self.now),
            false => self
                .turns()
                .into_iter()
                .find(|turn| turn.candidate.place.task == id)
                .and_then(|turn| Some(turn.start?.0)),
        };
        self.queue.remove(id);
        self.tasks.remove(&id);
        self.jobs.remove(&id);
        start.map(|start| start.max(begin))
    }

    fn admit(
        &self,
        actor: &Actor,
        new: Submission,
        archive: &dyn Archive,
    ) -> Result<(Job, Option<Resolved>), Refusal> {
        let Submission {
            mut request,
            script,
            environment,
        } = new;
        self.check_request(actor, &actor.user, &mut request, None)?;
        check_deadline(&request, request.begin.unwrap_or_default().max(self.now))?;
        let request = Arc::new(request);
        let job = Job {
            id: self.last_id + 1,
            user: actor.user.clone(),
            script,
            environment,
            submitted_at: self.now,
            started_at: None,
            ended_at: None,
            counts: StateCounts::of_one_state(
                State::Pending,
                request.array.as_ref().map_or(1, |indices| indices.len()),
            ),
            first_request: request.clone(),
            request,
        };
        let dependency = parse_dependency(&job.request)?;
        let resolved = dependency
            .map(|d| self.resolve(d, &job, job.request.array.as_ref(), archive))
            .transpose()?;
        Ok((job, resolved))
    }

    /// Checks a new or updated request, and gives its partitions their own names.
    pub(super) fn check_request(
        &self,
        actor: &Actor,
        owner: &str,
        request: &mut Request,
        before: Option<&Request>,
    ) -> Result<(), Refusal> {
        if !actor.admin && request.nice < before.map_or(0, |before| before.nice.min(0)) {
            return Err(
                Code::Forbidden.because("only an admin may set a negative --nice; use 0 or more")
            );
        }
        let resources = &mut request.resources;
        if let Some(before) = before.filter(|before| before.resources == *resources) {
            let is_charged_alike =
                (&before.account, before.preemptible) == (&request.account, request.preemptible);
            return if is_charged_alike {
                Ok(())
            } else {
                self.check_quotas(request, owner)
            };
        }
        let mut partitions: Vec<_> = self
            .settings
            .partitions
            .iter()
            .filter(|partition| partition.default)
            .collect();
        if !resources.partitions.is_empty() {
            let find = |name: &String| {
                self.settings
                    .partition(name)
                    .ok_or_else(|| self.no_partition(name))
            };
            partitions = resources
                .partitions
                .iter()
                .map(find)
                .collect::<Result<_, _>>()?;
        }
        if let Some(closed) = partitions
            .first()
            .filter(|_| !partitions.iter().any(|partition| partition.admits(owner)))
        {
            return Err(Code::Forbidden.because(format!(
                "partition {} is not open to {owner}; use another, or ask an admin",
                closed.name
            )));
        }
        if let Some(longest) = partitions
            .iter()
            .max_by_key(|partition| partition.max_time.unwrap_or(u64::MAX))
            && let Some((asked, most)) = resources
                .time_limit
                .zip(longest.max_time)
                .filter(|(asked, most)| asked > most)
        {
            let asked = units::duration(asked);
            let most = units::duration(most);
            return Err(Code::TimeLimit.because(format!(
                "the job asks for {asked}; partition {} allows at most {most}. Shorten --time, or use another",
                longest.name
            )));
        }
        resources.partitions.clear();
        for partition in partitions {
            if !resources.partitions.contains(&partition.name) {
                resources.partitions.push(partition.name.clone());
            }
        }
        // A program that does not know that it has several nodes would use only the first.
        resources.keep_together = resources.span_nodes && resources.counts_only_gpus();
        if resources.keep_together && resources.nodelist.is_empty() {
            resources.keep_together = self.check_feasible(resources, owner, &[]).is_ok();
        }
        self.check_feasible(resources, owner, &[])?;
        self.check_quotas(request, owner)
    }

    fn no_partition(&self, name: &str) -> Refusal {
        let known: Vec<&str> = self
            .settings
            .partitions
            .iter()
            .map(|partition| partition.name.as_str())
            .collect();
        let known = known.join(", ");
        Code::UnknownPartition.because(format!(
            "there is no partition {name:?}; use one of {known}, or name none"
        ))
    }
}

/// For a request that has been checked: what its submitter must know if its GPUs will be on several nodes unasked.
pub fn split_notice(resources: &ResourceRequest) -> Option<String> {
    let gpus = resources
        .gpus
        .as_ref()
        .filter(|_| resources.counts_only_gpus())?
        .count;
    let why = match resources.nodelist.len() {
        0 if resources.span_nodes && !resources.keep_together => "no node can hold the job alone",
        0 | 1 => return None,
        _ => "--nodelist means all of those nodes",
    };
    Some(format!(
        "{why}, so its {gpus} GPUs will be on several nodes. The script sees only those of the first, and needs srun to \
         use the rest"
    ))
}

pub(super) fn check_deadline(request: &Request, start: Time) -> Result<(), Refusal> {
    let end = start.plus_seconds(request.resources.time_limit.unwrap_or(0));
    if request.deadline.is_some_and(|deadline| end > deadline) {
        return Err(Refusal::invalid(
            "the job cannot end before its --deadline; move that, or shorten --time",
        ));
    }
    Ok(())
}

fn first_task(job: &Job) -> Task {
    Task {
        id: job.id,
        job: job.id,
        indices: job.request.array.clone(),
        state: State::Pending,
        hold: job.request.hold.then(|| Hold {
            by: job.user.clone(),
            by_admin: false,
        }),
        dependency: None,
        queued_at: job.submitted_at,
        attempts: 0,
        node_failures: 0,
        avoided: Vec::new(),
        backoff: None,
        updated_alone: false,
        attempt: None,
        end: None,
        request: job.request.clone(),
    }
}

pub(super) fn parse_dependency(request: &Request) -> Result<Option<Dependency>, Refusal> {
    request
        .dependency
        .as_deref()
        .map(str::parse)
        .transpose()
        .map_err(|why: String| Code::BadDependency.because(why))
}
