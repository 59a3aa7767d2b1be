//! Which of a job's events become notices, and for whom. An array speaks once for all its tasks.

use super::{Desk, wording};
use crate::{
    cluster::Cluster,
    model::{
        Change, Job, JobEvent, JobId, Notice, NoticeKind, Request, State, Task, TaskId, TermStatus,
        Time, units,
    },
    store::Result,
};
use lettre::Address;
use std::collections::BTreeMap;

const SECONDS_BETWEEN_IDLE_NOTICES: u64 = 3600;
/// The parts of its time limit that a job can ask to hear of, in percent.
const MILESTONES: [(u64, &str); 3] = [
    (50, "TIME_LIMIT_50"),
    (80, "TIME_LIMIT_80"),
    (90, "TIME_LIMIT_90"),
];
const EVER: Time = Time(i64::MIN);

/// Something that has happened to a task.
struct News<'a> {
    occasion: NoticeKind,
    /// The `--mail-type` words that ask for it.
    mail_types: &'a [&'a str],
    /// Follows "Job 12 (name)".
    what: String,
}

fn asks_for(request: &Request, mail_type: &str) -> bool {
    let in_all = ["BEGIN", "END", "FAIL", "REQUEUE", "INVALID_DEPEND"].contains(&mail_type);
    request
        .mail_types
        .iter()
        .any(|own| own == mail_type || (own == "ALL" && in_all))
}

/// As in Slurm, END covers failures too, and being cancelled is no failure.
fn ending(state: State, what: String) -> News<'static> {
    let (occasion, mail_types): (_, &[&str]) = match state {
        State::Timeout => (NoticeKind::Fail, &["END", "FAIL", "TIME_LIMIT"]),
        _ if state.is_failure() => (NoticeKind::Fail, &["END", "FAIL"]),
        _ => (NoticeKind::End, &["END"]),
    };
    News {
        occasion,
        mail_types,
        what,
    }
}

pub fn report(desk: &Desk, changes: &[Change]) -> Result<()> {
    let finished = || {
        changes.iter().filter_map(|change| match change {
            Change::Job(job) if job.ended_at.is_some() => Some(job),
            _ => None,
        })
    };
    if desk.settings.mail.is_some() || !desk.settings.webhooks.is_empty() {
        for change in changes {
            match change {
                Change::Task { task, .. } => desk.report_dependency(task)?,
                Change::Event(event) => desk.report_event(event)?,
                _ => {}
            }
        }
        finished()
            .filter(|job| job.request.array.is_some())
            .try_for_each(|job| desk.report_end_of_array(job))?;
    }
    finished().try_for_each(|job| desk.store.forget_topics(job.id))
}

impl Desk<'_> {
    fn report_event(&self, event: &JobEvent) -> Result<()> {
        let detail = &event.detail;
        let news = match event.kind.as_str() {
            "started" => News {
                occasion: NoticeKind::Begin,
                mail_types: &["BEGIN"],
                what: format!("began {detail}"),
            },
            "requeued" => News {
                occasion: NoticeKind::Requeue,
                mail_types: &["REQUEUE"],
                what: format!("was requeued: {detail}"),
            },
            "idle_gpu" => News {
                occasion: NoticeKind::IdleGpu,
                mail_types: &[],
                what: format!("needs a look: {detail}"),
            },
            // A topic of its own, so that an array's earlier notice does not silence it.
            "idle_warning" => News {
                occasion: NoticeKind::IdleGpu,
                mail_types: &["IDLE_WARNING"],
                what: format!("is about to be ended: {detail}"),
            },
            "ended" => return self.report_end_of_task(event),
            _ => return Ok(()),
        };
        self.store
            .find_task(event.task)?
            .map_or(Ok(()), |(job, task)| self.tell(&job, &task, &news))
    }

    fn report_end_of_task(&self, event: &JobEvent) -> Result<()> {
        let Some((job, task)) = self.store.find_task(event.task)? else {
            return Ok(());
        };
        let news = ending(task.state, format!("ended {}", event.detail));
        let is_array = job.request.array.is_some();
        if !is_array || asks_for(&task.request, "ARRAY_TASKS") {
            let notice = self.about_task(&job, &task, &news);
            return self.post(
                &notice,
                &self.addresses(&job, &task.request, &news),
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
        let news = ending(worst, format!("ended: {}", wording::counts(&job.counts)));
        let failures = self.store.tasks_that_failed(job, wording::FAILURES_NAMED)?;
        let notice = wording::of_array(self.cluster, job, news.occasion, &news.what, &failures);
        let by_task = asks_for(&job.request, "ARRAY_TASKS");
        self.post(
            &notice,
            &if by_task {
                Vec::new()
            } else {
                self.addresses(job, &job.request, &news)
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
        let news = News {
            occasion: NoticeKind::InvalidDepend,
            mail_types: &["INVALID_DEPEND"],
            what,
        };
        self.store
            .find_job(task.job)?
            .map_or(Ok(()), |job| self.tell(&job, task, &news))
    }

    /// Of an array, only the first task that it happens to is reported, but for mail with ARRAY_TASKS.
    fn tell(&self, job: &Job, task: &Task, news: &News) -> Result<()> {
        let is_array = job.request.array.is_some();
        let is_idle = news.occasion == NoticeKind::IdleGpu;
        let since = if is_idle {
            self.cluster
                .now()
                .minus_seconds(SECONDS_BETWEEN_IDLE_NOTICES)
        } else {
            EVER
        };
        let topic = news.mail_types.first().unwrap_or(&"IDLE_GPU");
        let is_first = !is_array || self.is_new(job.id, topic, since)?;
        let by_task = !is_idle && asks_for(&task.request, "ARRAY_TASKS");
        if !is_first && !by_task {
            return Ok(());
        }
        let mut notice = self.about_task(job, task, news);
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
        let to_webhooks = is_first && news.occasion != NoticeKind::TimeLimit;
        self.post(
            &notice,
            &self.addresses(job, &task.request, news),
            to_webhooks,
        )
    }

    fn about_task(&self, job: &Job, task: &Task, news: &News) -> Notice {
        wording::of_task(self.cluster, job, task, news.occasion, &news.what)
    }

    fn is_new(&self, job: JobId, topic: &str, since: Time) -> Result<bool> {
        self.store
            .raise_topic(job, topic, self.cluster.now(), since)
    }

    /// Idle GPUs are reported unasked, and a mistyped `--mail-user` is no way out of that.
    fn addresses(&self, job: &Job, request: &Request, news: &News) -> Vec<Address> {
        let Some(mail) = &self.settings.mail else {
            return Vec::new();
        };
        let named = || mail.addresses_of(request.mail_user.as_deref().unwrap_or(&job.user));
        match news.occasion {
            NoticeKind::IdleGpu => named()
                .or_else(|_| mail.addresses_of(&job.user))
                .unwrap_or_default(),
            _ if news.mail_types.iter().any(|word| asks_for(request, word)) => {
                named().unwrap_or_default()
            }
            _ => Vec::new(),
        }
    }
}

/// The running tasks that asked to hear when their time runs low, and when each needs the next look.
#[derive(Default)]
pub struct TimeLimits(BTreeMap<TaskId, Time>);

/// Those that the task asked for, in order, and when it reaches each.
fn milestones(task: &Task) -> impl Iterator<Item = (Time, u64, &'static str)> {
    let attempt = task
        .attempt
        .as_ref()
        .filter(|_| task.state == State::Running);
    MILESTONES
        .into_iter()
        .filter(|(_, word)| asks_for(&task.request, word))
        .filter_map(move |(percent, word)| {
            let millis = attempt?.time_limit?.saturating_mul(10 * percent);
            Some((attempt?.started_at.plus_millis(millis), percent, word))
        })
}

impl TimeLimits {
    pub fn of(cluster: &Cluster) -> TimeLimits {
        let mut limits = TimeLimits::default();
        let attempts = cluster.nodes().flat_map(|node| node.shares.keys());
        for task in attempts.filter_map(|attempt| cluster.task(attempt.task)) {
            limits.watch(task, EVER);
        }
        limits
    }

    pub fn follow(&mut self, changes: &[Change]) {
        for change in changes {
            if let Change::Task { task, .. } = change {
                self.watch(task, EVER);
            }
        }
    }

    fn watch(&mut self, task: &Task, after: Time) {
        match milestones(task).find(|&(at, ..)| at > after) {
            Some((at, ..)) => self.0.insert(task.id, at),
            None => self.0.remove(&task.id),
        };
    }

    pub fn next_timer(&self) -> Option<Time> {
        self.0.values().copied().min()
    }

    pub fn report(&mut self, desk: &Desk) -> Result<()> {
        let now = desk.cluster.now();
        let due: Vec<TaskId> = self
            .0
            .extract_if(.., |_, at| *at <= now)
            .map(|(id, _)| id)
            .collect();
        for task in due.into_iter().filter_map(|id| desk.cluster.task(id)) {
            self.watch(task, now);
            // After the head was away, only the latest is worth saying.
            let reached = milestones(task).take_while(|&(at, ..)| at <= now).last();
            let limit = task.attempt.as_ref().and_then(|attempt| attempt.time_limit);
            let (Some((_, percent, word)), Some(limit), Some(job)) =
                (reached, limit, desk.cluster.job(task.job))
            else {
                continue;
            };
            if desk.is_new(
                job.id,
                &format!("{word} of {limit} for {}.{}", task.id, task.attempts),
                EVER,
            )? {
                let what = format!(
                    "has used {percent}% of its time limit of {}",
                    units::duration(limit)
                );
                desk.tell(
                    job,
                    task,
                    &News {
                        occasion: NoticeKind::TimeLimit,
                        mail_types: &[word],
                        what,
                    },
                )?;
            }
        }
        Ok(())
    }
}
