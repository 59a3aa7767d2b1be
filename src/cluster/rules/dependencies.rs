//! Keeps each task's dependency up to date.
//!
//! A term is looked up once, by [`resolve`], when its task enters the queue. After that, [`settle`] passes on to it what
//! happens to the job that it names. A term that was met opens again if that job is requeued.

use super::tasks;
use crate::{
    cluster::{
        rejection::Rejection,
        state::Cluster,
        tables::{Awaited, DependencyEvent, follows_a_job, progress},
    },
    model::{
        Archive, Cause, Condition, Dependency, IndexSet, Job, JobId, State, StateCounts, TaskId,
        Term, TermStatus, Time,
    },
};
use std::collections::BTreeSet;

const MET: TermStatus = TermStatus::Met(Time(0));

/// A dependency as it stands now.
pub struct ResolvedDependency {
    dependency: Dependency,
    /// What has already become of the tasks that its `aftercorr` terms wait for.
    missed_events: Vec<DependencyEvent>,
}

/// Looks up each term for tasks `indices` of job `own`. It changes nothing.
pub fn resolve(
    cluster: &Cluster,
    mut dependency: Dependency,
    own: &Job,
    indices: Option<&IndexSet>,
    archive: &dyn Archive,
) -> Result<ResolvedDependency, Rejection> {
    let mut missed_events = Vec::new();
    for term in &mut dependency.terms {
        if term.condition == Condition::Singleton {
            term.status = singleton_status(cluster, own);
            continue;
        }
        let (other, named) = match tasks::locate(cluster, &term.target(), archive) {
            // The job has been forgotten since it met the term.
            Err(Rejection::NoSuchJob(_)) if matches!(term.status, TermStatus::Met(_)) => continue,
            Err(Rejection::NoSuchJob(_)) => {
                return Err(Rejection::DependsOnUnknownJob(term.clone()));
            }
            found => found?,
        };
        term.job = other.id;
        term.index = named.as_ref().and_then(IndexSet::only);
        if waits_for(cluster, other.id, own.id) {
            return Err(Rejection::CircularDependency(term.clone()));
        }
        if Awaited::by(term) == Awaited::SameIndices {
            if let Some((own_indices, others)) = indices.zip(other.request.array.as_ref()) {
                if own_indices.intersection(others).len() < own_indices.len() {
                    return Err(Rejection::MissingIndices(term.clone(), others.clone()));
                }
                for ended in archive.tasks(other.id, indices, &State::all_where(State::is_final))? {
                    let indices = ended.indices.unwrap_or_default();
                    missed_events.push(DependencyEvent::IndicesChanged(
                        other.id,
                        indices,
                        ended.state,
                    ));
                }
                term.status = TermStatus::Open;
                continue;
            }
            term.condition = Condition::AfterOk;
        }
        term.status = judge(
            term,
            &other.counts,
            other.started_at.unwrap_or(cluster.now()),
        );
        if term.index.is_some()
            && let Some(task) = archive.tasks(other.id, named.as_ref(), &State::ALL)?.pop()
        {
            let started_at = task
                .attempt
                .map_or(cluster.now(), |attempt| attempt.started_at);
            term.status = judge(term, &StateCounts::of_one_state(task.state, 1), started_at);
        }
    }
    Ok(ResolvedDependency {
        dependency,
        missed_events,
    })
}

pub fn set(cluster: &mut Cluster, id: TaskId, resolved: ResolvedDependency) {
    cluster.edit_task(id, |task| task.dependency = Some(resolved.dependency));
    cancel_if_failed(cluster, id);
    for event in resolved.missed_events {
        cluster.push_dependency_event(event);
    }
}

/// Passes on what has happened. One ending can cause another, so this is a work list, not recursion.
pub fn settle(cluster: &mut Cluster) {
    while let Some(event) = cluster.next_dependency_event() {
        match event {
            DependencyEvent::JobProgressed(job, counts) => {
                for (awaited, task) in
                    cluster
                        .dependents()
                        .of(job, Awaited::WholeJob, Awaited::WholeJob)
                {
                    judge_again(cluster, task, job, awaited, &counts);
                }
            }
            DependencyEvent::IndicesChanged(job, indices, state) => {
                pass_on_indices(cluster, job, &indices, state)
            }
            DependencyEvent::NamesakesChanged(job) => review_singleton(cluster, job),
            DependencyEvent::Requeued(task) => cancel_if_failed(cluster, task),
        }
    }
}

/// Cancels a pending task whose dependency has failed, if its request says so.
pub fn cancel_if_failed(cluster: &mut Cluster, id: TaskId) {
    let task = cluster.known_task(id);
    if task.state == State::Pending
        && task.attempt.is_none()
        && task.request.cancel_if_dependency_fails
        && let Some(dependency) = &task.dependency
        && dependency.status() == TermStatus::Failed
    {
        let cause = Cause::DependencyFailed {
            dependency: dependency.to_string(),
        };
        tasks::cancel_pending(cluster, id, cause, None);
    }
}

fn judge(term: &Term, counts: &StateCounts, started_at: Time) -> TermStatus {
    let progress = progress(counts);
    match term.condition {
        Condition::After if progress.all_started && term.delay_minutes > 0 => {
            TermStatus::Met(started_at.plus_seconds(60 * u64::from(term.delay_minutes)))
        }
        Condition::After if progress.all_started => MET,
        Condition::AfterOk | Condition::AfterCorr if progress.any_went_wrong => TermStatus::Failed,
        Condition::AfterNotOk if progress.all_ended && !progress.any_went_wrong => {
            TermStatus::Failed
        }
        Condition::AfterOk | Condition::AfterCorr | Condition::AfterNotOk | Condition::AfterAny
            if progress.all_ended =>
        {
            MET
        }
        _ => TermStatus::Open,
    }
}

fn singleton_status(cluster: &Cluster, job: &Job) -> TermStatus {
    if cluster.view().namesake_in_the_way(job).is_some() {
        TermStatus::Open
    } else {
        MET
    }
}

fn review_singleton(cluster: &mut Cluster, job: JobId) {
    let waiting = cluster
        .tasks_of(job, None)
        .filter(|task| task.state == State::Pending && task.is_singleton());
    for id in waiting.map(|task| task.id).collect::<Vec<_>>() {
        let task = cluster.known_task(id);
        let status = singleton_status(cluster, cluster.view().job_of(task));
        let is_outdated =
            |term: &Term| term.condition == Condition::Singleton && term.status != status;
        if task.terms().any(is_outdated) {
            edit_terms(cluster, id, is_outdated, |term| term.status = status);
        }
    }
}

/// Whether `job` is `target`, or waits for it through any chain.
fn waits_for(cluster: &Cluster, job: JobId, target: JobId) -> bool {
    let mut reached = BTreeSet::new();
    let mut open = vec![target];
    while let Some(next) = open.pop() {
        if reached.insert(next) {
            for (_, task) in
                cluster
                    .dependents()
                    .of(next, Awaited::WholeJob, Awaited::Index(u32::MAX))
            {
                open.push(cluster.known_task(task).job);
            }
        }
    }
    reached.contains(&job)
}

fn pass_on_indices(cluster: &mut Cluster, job: JobId, indices: &IndexSet, state: State) {
    let counts = StateCounts::of_one_state(state, 1);
    let Some((first, last)) = indices.first().zip(indices.last()) else {
        return;
    };
    for (awaited, task) in cluster
        .dependents()
        .of(job, Awaited::Index(first), Awaited::Index(last))
    {
        if matches!(awaited, Awaited::Index(index) if indices.contains(index)) {
            judge_again(cluster, task, job, awaited, &counts);
        }
    }
    if state.holds_allocation() {
        return;
    }
    for (awaited, task) in cluster
        .dependents()
        .of(job, Awaited::SameIndices, Awaited::SameIndices)
    {
        let Some(task) = cluster.split_off(task, Some(indices)) else {
            continue;
        };
        // A lone index is filed under its own number, so that many failed ones are not visited again and again.
        let index = cluster.known_task(task).index();
        edit_terms(
            cluster,
            task,
            |term| term.job == job && Awaited::by(term) == awaited,
            |term| term.index = index,
        );
        judge_again(
            cluster,
            task,
            job,
            index.map_or(awaited, Awaited::Index),
            &counts,
        );
    }
}

fn judge_again(
    cluster: &mut Cluster,
    task: TaskId,
    job: JobId,
    awaited: Awaited,
    counts: &StateCounts,
) {
    let now = cluster.now();
    let is_concerned =
        |term: &Term| term.job == job && Awaited::by(term) == awaited && follows_a_job(term);
    let mut statuses = Vec::new();
    for (position, term) in cluster.known_task(task).terms().enumerate() {
        if is_concerned(term) && judge(term, counts, now) != term.status {
            statuses.push((position, judge(term, counts, now)));
        }
    }
    cluster.set_term_statuses(task, (job, awaited), &statuses);
    cancel_if_failed(cluster, task);
}

fn edit_terms(
    cluster: &mut Cluster,
    id: TaskId,
    is_concerned: impl Fn(&Term) -> bool,
    change: impl Fn(&mut Term),
) {
    cluster.edit_task(id, |task| {
        for term in task
            .dependency
            .iter_mut()
            .flat_map(|dependency| &mut dependency.terms)
        {
            if is_concerned(term) {
                change(term);
            }
        }
    });
}
