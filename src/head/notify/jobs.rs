//! Which of a job's events become notices, and for whom. An array speaks once for all its tasks.

use super::{outbox::Outbox, wording};
use crate::{
    explain,
    model::{
        Change, Event, EventKind, Job, JobId, Notice, NoticeKind, Request, State, Task, TermStatus,
        Time,
    },
    store::Result,
};
use lettre::Address;

const SECONDS_BETWEEN_IDLE_NOTICES: u64 = 3600;
pub const EVER: Time = Time(i64::MIN);

/// Something that has happened to a task.
pub struct JobUpdate<'a> {
    pub kind: NoticeKind,
    /// The `--mail-type` words that ask for it.
    pub mail_types: &'a [&'a str],
    /// Follows "Job 12 (name)".
    pub what: String,
}

pub fn asks_for(request: &Request, mail_type: &str) -> bool {
    let in_all = ["BEGIN", "END", "FAIL", "REQUEUE", "INVALID_DEPEND"].contains(&mail_type);
    request
        .mail_types
        .iter()
        .any(|own| own == mail_type || (own == "ALL" && in_all))
}

/// As in Slurm, END covers failures too, and being cancelled is no failure.
fn ending(state: State, what: String) -> JobUpdate<'static> {
    let (kind, mail_types): (_, &[&str]) = match state {
        State::Timeout => (NoticeKind::Fail, &["END", "FAIL", "TIME_LIMIT"]),
        _ if state.is_failure() => (NoticeKind::Fail, &["END", "FAIL"]),
        _ => (NoticeKind::End, &["END"]),
    };
    JobUpdate {
        kind,
        mail_types,
        what,
    }
}

pub fn report(outbox: &Outbox, changes: &[Change]) -> Result<()> {
    let finished = || {
        changes.iter().filter_map(|change| match change {
            Change::Job(job) if job.ended_at.is_some() => Some(job),
            _ => None,
        })
    };
    if outbox.settings.mail.is_some() || !outbox.settings.webhooks.is_empty() {
        for change in changes {
            match change {
                Change::Task { task, .. } => outbox.report_dependency(task)?,
                Change::Event(event) => outbox.report_event(event)?,
                _ => {}
            }
        }
        finished()
            .filter(|job| job.request.array.is_some())
            .try_for_each(|job| outbox.report_end_of_array(job))?;
    }
    finished().try_for_each(|job| outbox.store.forget_told(job.id))
}

impl Outbox<'_> {
    fn report_event(&self, event: &Event) -> Result<()> {
        let (kind, mail_types, verb): (_, &[&str], _) = match event.kind {
            EventKind::Started(_) => (NoticeKind::Begin, &["BEGIN"], "began"),
            EventKind::Requeued(_) => (NoticeKind::Requeue, &["REQUEUE"], "was requeued:"),
            EventKind::IdleGpus(_) => (NoticeKind::IdleGpu, &[], "needs a look:"),
            // A topic of its own, so that an array's earlier notice does not silence it.
            EventKind::IdleWarning { .. } => (
                NoticeKind::IdleGpu,
                &["IDLE_WARNING"],
                "is about to be ended:",
            ),
            EventKind::Ended(..) => return self.report_end_of_task(event),
            _ => return Ok(()),
        };
        let Some((job, task)) = self.store.find_task(event.task)? else {
            return Ok(());
        };
        let what = format!("{verb} {}", explain::event_detail(&event.kind));
        self.tell(
            &job,
            &task,
            &JobUpdate {
                kind,
                mail_types,
                what,
            },
        )
    }

    fn report_end_of_task(&self, event: &Event) -> Result<()> {
        let Some((job, task)) = self.store.find_task(event.task)? else {
            return Ok(());
        };
        let update = ending(
            task.state,
            format!("ended {}", explain::event_detail(&event.kind)),
        );
        let is_array = job.request.array.is_some();
        if !is_array || asks_for(&task.request, "ARRAY_TASKS") {
            let notice = self.about_task(&job, &task, &update);
            return self.post(
                &notice,
                &self.addresses(&job, &task.request, &update),
                !is_array,
            );
        }
        Ok(())
    }

    fn report_end_of_array(&self, job: &Job) -> Result<()> {
        let worst = if job.counts.of(State::Timeout) > 0 {
            State::Timeout
        } else {
            job.counts.summary()
        };
        let update = ending(worst, format!("ended: {}", wording::counts(&job.counts)));
        let failures = self.store.tasks_that_failed(job, wording::FAILURES_NAMED)?;
        let notice = wording::of_array(self.cluster, job, update.kind, &update.what, &failures);
        let by_task = asks_for(&job.request, "ARRAY_TASKS");
        self.post(
            &notice,
            &if by_task {
                Vec::new()
            } else {
                self.addresses(job, &job.request, &update)
            },
            true,
        )
    }

    fn report_dependency(&self, task: &Task) -> Result<()> {
        let hopeless = task.dependency.as_ref().filter(|dependency| {
            dependency.status() == TermStatus::Failed && task.attempt.is_none()
        });
        let Some(dependency) = hopeless else {
            return Ok(());
        };
        // A person who cancels such a job needs no telling.
        if task.end.as_ref().is_some_and(|end| end.by.is_some())
            || !self.is_new(task.job, &format!("dependency of {}", task.id), EVER)?
        {
            return Ok(());
        }
        let what = format!("cannot start: its dependency {dependency} can never be met");
        let update = JobUpdate {
            kind: NoticeKind::InvalidDepend,
            mail_types: &["INVALID_DEPEND"],
            what,
        };
        self.store
            .find_job(task.job)?
            .map_or(Ok(()), |job| self.tell(&job, task, &update))
    }

    /// Of an array, only the first task that it happens to is reported, but for mail with ARRAY_TASKS.
    pub fn tell(&self, job: &Job, task: &Task, update: &JobUpdate) -> Result<()> {
        let is_array = job.request.array.is_some();
        let is_idle = update.kind == NoticeKind::IdleGpu;
        let since = if is_idle {
            self.cluster
                .now()
                .minus_seconds(SECONDS_BETWEEN_IDLE_NOTICES)
        } else {
            EVER
        };
        let topic = update.mail_types.first().unwrap_or(&"IDLE_GPU");
        let is_first = !is_array || self.is_new(job.id, topic, since)?;
        let by_task = !is_idle && asks_for(&task.request, "ARRAY_TASKS");
        if !is_first && !by_task {
            return Ok(());
        }
        let mut notice = self.about_task(job, task, update);
        if is_array && !by_task {
            let how_often = if is_idle {
                "at most once an hour"
            } else {
                "only once"
            };
            notice
                .details
                .push(format!("This is said {how_often} for the whole array."));
        }
        // How near a job is to its limit is its owner's business.
        let to_webhooks = is_first && update.kind != NoticeKind::TimeLimit;
        self.post(
            &notice,
            &self.addresses(job, &task.request, update),
            to_webhooks,
        )
    }

    fn about_task(&self, job: &Job, task: &Task, update: &JobUpdate) -> Notice {
        wording::of_task(self.cluster, job, task, update.kind, &update.what)
    }

    pub fn is_new(&self, job: JobId, topic: &str, since: Time) -> Result<bool> {
        self.store.note_told(job, topic, self.cluster.now(), since)
    }

    /// Idle GPUs are reported unasked, and a mistyped `--mail-user` is no way out of that.
    fn addresses(&self, job: &Job, request: &Request, update: &JobUpdate) -> Vec<Address> {
        let Some(mail) = &self.settings.mail else {
            return Vec::new();
        };
        let named = || mail.addresses_of(request.mail_user.as_deref().unwrap_or(&job.user));
        match update.kind {
            NoticeKind::IdleGpu => named()
                .or_else(|_| mail.addresses_of(&job.user))
                .unwrap_or_default(),
            _ if update.mail_types.iter().any(|word| asks_for(request, word)) => {
                named().unwrap_or_default()
            }
            _ => Vec::new(),
        }
    }
}
