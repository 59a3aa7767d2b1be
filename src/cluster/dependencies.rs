//! Who waits for whom. A term is looked up once, when its task enters the queue; after that the news is pushed to it.
//! A term that was met opens again if the job that it names is requeued.

use super::Cluster;
use crate::model::{
    Archive, Code, Condition, Dependency, End, IndexSet, Job, JobId, Refusal, Selector, State,
    StateCounts, Task, TaskId, Term, TermStatus, Time,
};
use std::collections::{BTreeSet, VecDeque};

/// The part of another job that a term waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    Whole,
    /// The waiting task's own indices.
    Corresponding,
    Index(u32),
}

enum News {
    Job(JobId, StateCounts),
    Tasks(JobId, IndexSet, State),
    /// Whether another job of its user and name is in its way may have changed.
    Namesakes(JobId),
    Requeued(TaskId),
}

#[derive(Default)]
pub struct Waiting {
    dependents: BTreeSet<(JobId, Part, TaskId)>,
    /// Unfinished jobs by user and name, for `singleton`.
    namesakes: BTreeSet<(Box<str>, JobId)>,
    news: VecDeque<News>,
}

/// No user's name has a NUL.
fn full_name(job: &Job) -> Box<str> {
    [job.user.as_str(), "\0", &job.request.name].concat().into()
}

fn part(term: &Term) -> Part {
    match (term.index, term.condition) {
        (Some(index), _) => Part::Index(index),
        (None, Condition::AfterCorr) => Part::Corresponding,
        (None, _) => Part::Whole,
    }
}

fn is_met(term: &Term) -> bool {
    matches!(term.status, TermStatus::Met(_))
}

/// Whether what happens to the job that the term names can change it. A start cannot be undone.
fn follows_a_job(term: &Term) -> bool {
    term.condition != Condition::Singleton && !(term.condition == Condition::After && is_met(term))
}

fn is_singleton(task: &Task) -> bool {
    task.dependency
        .iter()
        .flat_map(|dependency| &dependency.terms)
        .any(|term| term.condition == Condition::Singleton)
}

fn keys(task: &Task) -> impl Iterator<Item = (JobId, Part, TaskId)> {
    let terms = task
        .dependency
        .iter()
        .flat_map(|dependency| &dependency.terms);
    terms
        .filter(|term| follows_a_job(term))
        .map(|term| (term.job, part(term), task.id))
}

/// All that a term can ask about: whether every task has started, whether all have ended, and whether any went wrong.
fn progress(counts: &StateCounts) -> (bool, bool, bool) {
    let went_wrong = counts.count(|state| state.is_final() && state != State::Completed) > 0;
    (
        counts.of(State::Pending) == 0,
        counts.summary().is_final(),
        went_wrong,
    )
}

fn judge(term: &Term, counts: &StateCounts, started_at: Time) -> TermStatus {
    let (started, ended, went_wrong) = progress(counts);
    let met = TermStatus::Met(Time::default());
    match term.condition {
        Condition::After if started && term.delay_minutes > 0 => {
            TermStatus::Met(started_at.plus_seconds(60 * u64::from(term.delay_minutes)))
        }
        Condition::After if started => met,
        Condition::AfterOk | Condition::AfterCorr if went_wrong => TermStatus::Failed,
        Condition::AfterNotOk if ended && !went_wrong => TermStatus::Failed,
        Condition::AfterOk | Condition::AfterCorr | Condition::AfterNotOk | Condition::AfterAny
            if ended =>
        {
            met
        }
        _ => TermStatus::Open,
    }
}

impl Waiting {
    pub fn insert(&mut self, task: &Task) {
        self.dependents.extend(keys(task));
    }

    pub fn remove(&mut self, task: &Task) {
        for key in keys(task) {
            self.dependents.remove(&key);
        }
    }

    pub fn note_job(&mut self, job: &Job) {
        if job.ended_at.is_none() {
            self.namesakes.insert((full_name(job), job.id));
        }
    }

    pub fn rename(&mut self, old: &Job, new: &Job) {
        self.namesakes.remove(&(full_name(old), old.id));
        self.note_job(new);
        self.review_namesakes(old);
        self.review_namesakes(new);
    }

    /// Only the first of a name is ever free to start, and a newcomer can only make it the second.
    fn review_namesakes(&mut self, job: &Job) {
        let concerned: BTreeSet<JobId> = self.namesakes_of(job).take(2).chain([job.id]).collect();
        self.news.extend(concerned.into_iter().map(News::Namesakes));
    }

    /// Oldest first, with the job itself.
    fn namesakes_of(&self, job: &Job) -> impl Iterator<Item = JobId> {
        self.namesakes
            .range((full_name(job), 0)..=(full_name(job), JobId::MAX))
            .map(|&(_, id)| id)
    }

    pub fn note_change(&mut self, job: &Job, before: &StateCounts, task: &Task) {
        if progress(before) != progress(&job.counts) {
            self.news.push_back(News::Job(job.id, job.counts.clone()));
        }
        self.news.extend(
            task.indices
                .clone()
                .map(|indices| News::Tasks(job.id, indices, task.state)),
        );
        match (before.summary().is_final(), job.ended_at.is_some()) {
            (false, true) => _ = self.namesakes.remove(&(full_name(job), job.id)),
            (true, false) => self.note_job(job),
            _ => {}
        }
        if job.ended_at.is_some() || task.state == State::Pending || is_singleton(task) {
            self.review_namesakes(job);
        }
        if task.state == State::Pending && task.dependency.is_some() {
            self.news.push_back(News::Requeued(task.id));
        }
    }

    fn dependents(&self, job: JobId, from: Part, to: Part) -> Vec<(Part, TaskId)> {
        self.dependents
            .range((job, from, 0)..=(job, to, TaskId::MAX))
            .map(|&(_, part, task)| (part, task))
            .collect()
    }
}

/// A dependency as it stands now, and what has become of the tasks that its `aftercorr` terms wait for.
pub(super) struct Resolved {
    pub dependency: Dependency,
    ended: Vec<(JobId, IndexSet, State)>,
}

impl Cluster {
    /// Looks up each term for tasks `indices` of job `own`. It changes nothing, so a refusal leaves no trace.
    pub(super) fn resolve(
        &self,
        mut dependency: Dependency,
        own: &Job,
        indices: Option<&IndexSet>,
        archive: &dyn Archive,
    ) -> Result<Resolved, Refusal> {
        let mut ended = Vec::new();
        for term in &mut dependency.terms {
            if term.condition == Condition::Singleton {
                term.status = self.singleton_status(own);
                continue;
            }
            let (other, part) = match self.locate(&term.target(), archive) {
                Ok(found) => found,
                Err(refusal) if refusal.code != Code::NotFound => return Err(refusal),
                // The job has been forgotten since it met the term.
                Err(_) if is_met(term) => continue,
                Err(refusal) => {
                    return Err(
                        Code::BadDependency.because(format!("dependency {term}: {refusal}"))
                    );
                }
            };
            term.job = other.id;
            term.index = part.as_ref().and_then(IndexSet::only);
            if self.waits_for(other.id, own.id) {
                return Err(Code::BadDependency
                    .because(format!("dependency {term} is circular; name another job")));
            }
            if term.condition == Condition::AfterCorr && term.index.is_none() {
                if let Some((own_indices, others)) = indices.zip(other.request.array.as_ref()) {
                    if own_indices.intersection(others).len() < own_indices.len() {
                        let detail = format!(
                            "dependency {term}: that array has only the indices {others}; use afterok"
                        );
                        return Err(Code::BadDependency.because(detail));
                    }
                    let tasks =
                        archive.tasks(other.id, indices, &State::all_where(State::is_final))?;
                    ended.extend(
                        tasks
                            .into_iter()
                            .filter_map(|task| Some((other.id, task.indices?, task.state))),
                    );
                    term.status = TermStatus::Open;
                    continue;
                }
                term.condition = Condition::AfterOk;
            }
            let task = term
                .index
                .map(|_| archive.tasks(other.id, part.as_ref(), &State::ALL))
                .transpose()?;
            term.status = match task.and_then(|mut tasks| tasks.pop()) {
                Some(task) => {
                    let started_at = task.attempt.map_or(self.now, |attempt| attempt.started_at);
                    judge(term, &StateCounts::of_one_state(task.state, 1), started_at)
                }
                None => judge(term, &other.counts, other.started_at.unwrap_or(self.now)),
            };
        }
        Ok(Resolved { dependency, ended })
    }

    /// The job that a `singleton` waits for: an earlier one of its user and name, or a later singleton that started while
    /// this one was not in the queue.
    pub(super) fn namesake_in_the_way(&self, job: &Job) -> Option<JobId> {
        let earlier = self
            .waiting
            .namesakes_of(job)
            .next()
            .filter(|&first| first < job.id);
        let is_later_namesake = |task: &&Task| {
            task.job > job.id
                && is_singleton(task)
                && self.jobs[&task.job].request.name == job.request.name
        };
        let mut running = self
            .books
            .of_user(&job.user)
            .map(|running| &*self.tasks[&running.task]);
        earlier.or_else(|| Some(running.find(is_later_namesake)?.job))
    }

    fn singleton_status(&self, job: &Job) -> TermStatus {
        self.namesake_in_the_way(job)
            .map_or(TermStatus::Met(Time::default()), |_| TermStatus::Open)
    }

    fn review_singleton(&mut self, job: JobId) {
        let is_concerned = |task: &&Task| task.state == State::Pending && is_singleton(task);
        let tasks: Vec<Task> = self.tasks_of(job).filter(is_concerned).cloned().collect();
        for task in tasks {
            let status = self.singleton_status(&self.jobs[&job]);
            let is_outdated =
                |term: &Term| term.condition == Condition::Singleton && term.status != status;
            if task
                .dependency
                .iter()
                .flat_map(|dependency| &dependency.terms)
                .any(is_outdated)
            {
                self.edit_terms(task.id, is_outdated, |term| term.status = status);
            }
        }
    }

    /// Whether `job` is `target`, or waits for it through any chain.
    fn waits_for(&self, job: JobId, target: JobId) -> bool {
        let mut seen = BTreeSet::new();
        let mut open = vec![target];
        while let Some(next) = open.pop() {
            if seen.insert(next) {
                let dependents = self
                    .waiting
                    .dependents(next, Part::Whole, Part::Index(u32::MAX));
                open.extend(dependents.iter().map(|(_, task)| self.tasks[task].job));
            }
        }
        seen.contains(&job)
    }

    pub(super) fn set_dependency(&mut self, id: TaskId, resolved: Resolved) {
        self.edit(id, |task| task.dependency = Some(resolved.dependency));
        self.cancel_if_hopeless(id);
        let news = resolved
            .ended
            .into_iter()
            .map(|(job, indices, state)| News::Tasks(job, indices, state));
        self.waiting.news.extend(news);
    }

    /// Passes on what has happened. One ending can cause another, so this is a work list, not recursion.
    pub(super) fn settle_dependencies(&mut self) {
        while let Some(news) = self.waiting.news.pop_front() {
            match news {
                News::Job(job, counts) => {
                    for (part, task) in self.waiting.dependents(job, Part::Whole, Part::Whole) {
                        self.rejudge(task, job, part, &counts);
                    }
                }
                News::Tasks(job, indices, state) => {
                    self.tell_dependents_of_tasks(job, &indices, state)
                }
                News::Namesakes(job) => self.review_singleton(job),
                News::Requeued(task) => self.cancel_if_hopeless(task),
            }
        }
    }

    fn tell_dependents_of_tasks(&mut self, job: JobId, indices: &IndexSet, state: State) {
        let counts = StateCounts::of_one_state(state, 1);
        let (Some(first), Some(last)) = (indices.first(), indices.last()) else {
            return;
        };
        for (part, task) in self
            .waiting
            .dependents(job, Part::Index(first), Part::Index(last))
        {
            if matches!(part, Part::Index(index) if indices.contains(index)) {
                self.rejudge(task, job, part, &counts);
            }
        }
        if state.holds_allocation() {
            return;
        }
        for (part, task) in self
            .waiting
            .dependents(job, Part::Corresponding, Part::Corresponding)
        {
            let Some(task) = self.isolate(task, Some(indices)) else {
                continue;
            };
            // A lone index is filed under its own number, so that a heap of failed ones is not visited again and again.
            let index = self.tasks[&task].index();
            self.edit_terms(
                task,
                |term| term.job == job && self::part(term) == part,
                |term| term.index = index,
            );
            self.rejudge(task, job, index.map_or(part, Part::Index), &counts);
        }
    }

    fn rejudge(&mut self, task: TaskId, job: JobId, awaited: Part, counts: &StateCounts) {
        let now = self.now;
        let concerned =
            |term: &Term| term.job == job && part(term) == awaited && follows_a_job(term);
        self.edit_terms(task, concerned, |term| {
            term.status = judge(term, counts, now)
        });
        self.cancel_if_hopeless(task);
    }

    fn edit_terms(
        &mut self,
        task: TaskId,
        wanted: impl Fn(&Term) -> bool,
        change: impl FnMut(&mut Term),
    ) {
        self.edit(task, |task| {
            task.dependency
                .iter_mut()
                .flat_map(|d| &mut d.terms)
                .filter(|term| wanted(term))
                .for_each(change);
        });
    }

    pub(super) fn cancel_if_hopeless(&mut self, id: TaskId) {
        let task = &self.tasks[&id];
        let failed = task
            .dependency
            .as_ref()
            .filter(|dependency| dependency.status() == TermStatus::Failed);
        if let Some(dependency) = failed
            .filter(|_| task.request.cancel_if_dependency_fails && task.state == State::Pending)
        {
            let cause = format!("its dependency {dependency} can never be met");
            self.end_task(
                id,
                State::Cancelled,
                End {
                    at: self.now,
                    cause,
                    by: None,
                },
            );
        }
    }

    /// The job that a selector names, and the indices if it names only some.
    pub(super) fn locate(
        &self,
        selector: &Selector,
        archive: &dyn Archive,
    ) -> Result<(Job, Option<IndexSet>), Refusal> {
        let job = |id| {
            self.job(id)
                .map_or_else(|| archive.job(id), |job| Ok(Some(job.clone())))
        };
        let found = match (job(selector.id)?, &selector.indices) {
            (Some(job), None) => Some((job, None)),
            (Some(job), Some(wanted)) => {
                let present = job
                    .request
                    .array
                    .as_ref()
                    .map(|all| all.intersection(wanted));
                present
                    .filter(|indices| !indices.is_empty())
                    .map(|indices| (job, Some(indices)))
            }
            (None, None) => match archive.task(selector.id)? {
                Some(task) => job(task.job)?.map(|job| (job, task.indices)),
                None => None,
            },
            (None, Some(_)) => None,
        };
        found.ok_or_else(|| Refusal::no_job(selector))
    }
}
