//! Who waits for whom. A term is looked up once, when its task enters the queue; after that the news is pushed to it.

use super::Cluster;
use crate::model::{
    Archive, Code, Condition, Dependency, End, IndexSet, Job, JobId, Refusal, Selector, State, Tally, Task, TaskId,
    Term, TermStatus, Time,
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
    Job(JobId, Tally),
    Tasks(JobId, IndexSet, State),
    /// No earlier job of its user and name is left.
    FirstOfItsName(JobId),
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

fn keys(task: &Task) -> impl Iterator<Item = (JobId, Part, TaskId)> {
    let terms = task.dependency.iter().flat_map(Dependency::unmet);
    terms.filter(|term| term.condition != Condition::Singleton).map(|term| (term.job, part(term), task.id))
}

/// All that a term can ask about: whether every task has started, whether all have ended, and whether any went wrong.
fn progress(tally: &Tally) -> (bool, bool, bool) {
    let went_wrong = tally.count(|state| state.is_final() && state != State::Completed) > 0;
    (tally.of(State::Pending) == 0, tally.summary().is_final(), went_wrong)
}

fn judge(term: &Term, tally: &Tally, started_at: Time) -> TermStatus {
    let (started, ended, went_wrong) = progress(tally);
    let met = TermStatus::Met(Time::default());
    match term.condition {
        Condition::After if started && term.delay_minutes > 0 => {
            TermStatus::Met(started_at.plus_seconds(60 * u64::from(term.delay_minutes)))
        }
        Condition::After if started => met,
        Condition::AfterOk | Condition::AfterCorr if went_wrong => TermStatus::Failed,
        Condition::AfterNotOk if ended && !went_wrong => TermStatus::Failed,
        Condition::AfterOk | Condition::AfterCorr | Condition::AfterNotOk | Condition::AfterAny if ended => met,
        _ => TermStatus::Open,
    }
}

impl Waiting {
    pub fn insert(&mut self, task: &Task) {
        self.dependents.extend(keys(task));
    }

    pub fn remove(&mut self, task: &Task) {
        keys(task).for_each(|key| _ = self.dependents.remove(&key));
    }

    pub fn note_job(&mut self, job: &Job) {
        if job.ended_at.is_none() {
            self.namesakes.insert((full_name(job), job.id));
        }
    }

    pub fn forget_job(&mut self, job: &Job) {
        self.namesakes.remove(&(full_name(job), job.id));
        self.news.extend(self.first_of_name(job).map(News::FirstOfItsName));
    }

    fn first_of_name(&self, job: &Job) -> Option<JobId> {
        let key = |id| (full_name(job), id);
        self.namesakes.range(key(0)..=key(JobId::MAX)).next().map(|&(_, id)| id)
    }

    /// The earlier job of the same user and name that a `singleton` waits for.
    pub fn namesake_before(&self, job: &Job) -> Option<JobId> {
        self.first_of_name(job).filter(|&first| first < job.id)
    }

    pub fn note_change(&mut self, job: &Job, before: &Tally, task: &Task) {
        if progress(before) != progress(&job.tally) {
            self.news.push_back(News::Job(job.id, job.tally.clone()));
        }
        self.news.extend(task.indices.clone().map(|indices| News::Tasks(job.id, indices, task.state)));
        match (before.summary().is_final(), job.ended_at.is_some()) {
            (false, true) => self.forget_job(job),
            (true, false) => self.note_job(job),
            _ => {}
        }
    }

    fn dependents(&self, job: JobId, from: Part, to: Part) -> Vec<(Part, TaskId)> {
        self.dependents.range((job, from, 0)..=(job, to, TaskId::MAX)).map(|&(_, part, task)| (part, task)).collect()
    }
}

/// A dependency as it stands now, and what has become of the tasks that its `aftercorr` terms wait for.
pub(super) struct Resolved {
    pub dependency: Dependency,
    ended: Vec<(JobId, IndexSet, State)>,
}

impl Cluster {
    /// Looks up each open term for tasks `indices` of job `own`. It changes nothing, so a refusal leaves no trace.
    pub(super) fn resolve(
        &self,
        mut dependency: Dependency,
        own: &Job,
        indices: Option<&IndexSet>,
        archive: &dyn Archive,
    ) -> Result<Resolved, Refusal> {
        let mut ended = Vec::new();
        for term in dependency.terms.iter_mut().filter(|term| !is_met(term)) {
            if term.condition == Condition::Singleton {
                let alone = self.waiting.namesake_before(own).is_none();
                term.status = if alone { TermStatus::Met(Time::default()) } else { TermStatus::Open };
                continue;
            }
            let (other, part) = self.locate(&term.target(), archive).map_err(|refusal| match refusal.code {
                Code::NotFound => Code::BadDependency.because(format!("dependency {term}: {refusal}")),
                _ => refusal,
            })?;
            (term.job, term.index) = (other.id, part.as_ref().and_then(IndexSet::only));
            if self.waits_for(other.id, own.id) {
                return Err(Code::BadDependency.because(format!("dependency {term} is circular; name another job")));
            }
            if term.condition == Condition::AfterCorr && term.index.is_none() {
                if let Some((own_indices, others)) = indices.zip(other.request.array.as_ref()) {
                    if own_indices.intersection(others).len() < own_indices.len() {
                        let detail =
                            format!("dependency {term}: that array has only the indices {others}; use afterok");
                        return Err(Code::BadDependency.because(detail));
                    }
                    let tasks = archive.tasks(other.id, indices, &State::all_where(State::is_final))?;
                    ended.extend(tasks.into_iter().filter_map(|task| Some((other.id, task.indices?, task.state))));
                    term.status = TermStatus::Open;
                    continue;
                }
                term.condition = Condition::AfterOk;
            }
            let task = term.index.map(|_| archive.tasks(other.id, part.as_ref(), &State::ALL)).transpose()?;
            term.status = match task.and_then(|mut tasks| tasks.pop()) {
                Some(task) => {
                    let started_at = task.attempt.map_or(self.now, |attempt| attempt.started_at);
                    judge(term, &Tally::of_one_state(task.state, 1), started_at)
                }
                None => judge(term, &other.tally, other.started_at.unwrap_or(self.now)),
            };
        }
        Ok(Resolved { dependency, ended })
    }

    /// Whether `job` is `target`, or waits for it through any chain.
    fn waits_for(&self, job: JobId, target: JobId) -> bool {
        let (mut seen, mut open) = (BTreeSet::new(), vec![target]);
        while let Some(next) = open.pop() {
            if seen.insert(next) {
                let dependents = self.waiting.dependents(next, Part::Whole, Part::Index(u32::MAX));
                open.extend(dependents.iter().map(|(_, task)| self.tasks[task].job));
            }
        }
        seen.contains(&job)
    }

    pub(super) fn set_dependency(&mut self, id: TaskId, resolved: Resolved) {
        self.edit(id, |task| task.dependency = Some(resolved.dependency));
        self.cancel_if_hopeless(id);
        let news = resolved.ended.into_iter().map(|(job, indices, state)| News::Tasks(job, indices, state));
        self.waiting.news.extend(news);
    }

    /// Passes on what has happened. One ending can cause another, so this is a work list, not recursion.
    pub(super) fn settle_dependencies(&mut self) {
        while let Some(news) = self.waiting.news.pop_front() {
            match news {
                News::Job(job, tally) => {
                    for (part, task) in self.waiting.dependents(job, Part::Whole, Part::Whole) {
                        self.rejudge(task, job, part, &tally);
                    }
                }
                News::Tasks(job, indices, state) => self.tell_dependents_of_tasks(job, &indices, state),
                News::FirstOfItsName(job) => {
                    let singleton = |term: &Term| term.condition == Condition::Singleton && !is_met(term);
                    let waits = |task: &&Task| task.dependency.iter().flat_map(|d| &d.terms).any(singleton);
                    for task in self.tasks_of(job).filter(waits).map(|task| task.id).collect::<Vec<_>>() {
                        self.edit_terms(task, singleton, |term| term.status = TermStatus::Met(Time::default()));
                    }
                }
            }
        }
    }

    fn tell_dependents_of_tasks(&mut self, job: JobId, indices: &IndexSet, state: State) {
        let tally = Tally::of_one_state(state, 1);
        let (Some(first), Some(last)) = (indices.first(), indices.last()) else { return };
        for (part, task) in self.waiting.dependents(job, Part::Index(first), Part::Index(last)) {
            if matches!(part, Part::Index(index) if indices.contains(index)) {
                self.rejudge(task, job, part, &tally);
            }
        }
        if state.holds_allocation() {
            return;
        }
        for (part, task) in self.waiting.dependents(job, Part::Corresponding, Part::Corresponding) {
            let Some(task) = self.isolate(task, Some(indices)) else { continue };
            // A lone index is filed under its own number, so that a heap of failed ones is not visited again and again.
            let index = self.tasks[&task].index();
            self.edit_terms(task, |term| term.job == job && self::part(term) == part, |term| term.index = index);
            self.rejudge(task, job, index.map_or(part, Part::Index), &tally);
        }
    }

    fn rejudge(&mut self, task: TaskId, job: JobId, awaited: Part, tally: &Tally) {
        let now = self.now;
        let concerned = |term: &Term| term.job == job && part(term) == awaited && !is_met(term);
        self.edit_terms(task, concerned, |term| term.status = judge(term, tally, now));
        self.cancel_if_hopeless(task);
    }

    fn edit_terms(&mut self, task: TaskId, wanted: impl Fn(&Term) -> bool, change: impl FnMut(&mut Term)) {
        self.edit(task, |task| {
            task.dependency.iter_mut().flat_map(|d| &mut d.terms).filter(|term| wanted(term)).for_each(change);
        });
    }

    fn cancel_if_hopeless(&mut self, id: TaskId) {
        let task = &self.tasks[&id];
        let failed = task.dependency.as_ref().filter(|dependency| dependency.status() == TermStatus::Failed);
        if let Some(dependency) = failed.filter(|_| task.request.cancel_if_dependency_fails && !task.state.is_final()) {
            let cause = format!("its dependency {dependency} can never be met");
            self.end_task(id, State::Cancelled, End { at: self.now, cause, by: None });
        }
    }

    /// The job that a selector names, and the indices if it names only some.
    pub(super) fn locate(
        &self,
        selector: &Selector,
        archive: &dyn Archive,
    ) -> Result<(Job, Option<IndexSet>), Refusal> {
        let job = |id| self.job(id).map_or_else(|| archive.job(id), |job| Ok(Some(job.clone())));
        let found = match (job(selector.id)?, &selector.indices) {
            (Some(job), None) => Some((job, None)),
            (Some(job), Some(wanted)) => {
                let present = job.request.array.as_ref().map(|all| all.intersection(wanted));
                present.filter(|indices| !indices.is_empty()).map(|indices| (job, Some(indices)))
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
