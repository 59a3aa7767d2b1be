//! Taking a job in. Repeating a submission with the same key gives the same job.

use super::{
    avoidance,
    checks::{check_deadline, check_request, parse_dependency},
    dependencies::{self, ResolvedDependency},
};
use crate::{
    cluster::{command::Submission, rejection::Rejection, state::Cluster},
    model::{
        Actor, Archive, Change, EventKind, IndexSet, Job, JobId, Settings, State, StateCounts,
    },
};
use std::sync::Arc;

pub fn submit(
    cluster: &mut Cluster,
    actor: &Actor,
    submission: Submission,
    archive: &dyn Archive,
) -> Result<JobId, Rejection> {
    let user = &actor.user;
    if let Some(key) = &submission.key
        && let Some((earlier, fingerprint)) = archive.submission_with_key(user, &key.key)?
    {
        return if fingerprint == key.fingerprint {
            Ok(earlier)
        } else {
            Err(Rejection::KeyReused(earlier))
        };
    }
    if let Some(most) = cluster.settings().max_jobs_per_user
        && cluster.unfinished_jobs_of(user) >= most
    {
        return Err(Rejection::TooManyJobs {
            user: user.clone(),
            most,
        });
    }
    if let Some(snapshot) = &submission.request.snapshot
        && !archive.has_snapshot(&snapshot.id, user)?
    {
        return Err(Rejection::NoSuchSnapshot {
            user: user.clone(),
            digest: snapshot.id.clone(),
        });
    }
    let (job, dependency) = check(cluster, actor, &submission, archive)?;

    let id = job.id;
    cluster.add_job(job);
    cluster.log(id, Some(user), EventKind::Submitted);
    cluster.record(Change::Blob(submission.script));
    if let Some(environment) = submission.environment {
        cluster.record(Change::Blob(environment));
    }
    if let Some(sweep) = submission.sweep {
        cluster.record(Change::Sweep(id, sweep));
    }
    if let Some(key) = submission.key {
        cluster.record(Change::SubmissionKey {
            user: user.clone(),
            key,
            job: id,
            at: cluster.now(),
        });
    }
    // Only the first of a group is tried, except that preemptible jobs make room for all of it.
    let view = cluster.view();
    let may_leave = cluster.known_task(id).request.remote.is_some();
    if may_leave
        || view
            .queue
            .leader_of(id)
            .is_some_and(|leader| leader == id || view.running.has_preemptible())
    {
        cluster.passes.request();
    }
    if let Some(dependency) = dependency {
        dependencies::set(cluster, id, dependency);
    }
    if !submission.unfit_nodes.is_empty() {
        avoidance::avoid_for_good(cluster, id, &submission.unfit_nodes);
    }
    Ok(id)
}

/// The job that the submission would make, and its dependency as that stands now.
pub fn check(
    cluster: &Cluster,
    actor: &Actor,
    submission: &Submission,
    archive: &dyn Archive,
) -> Result<(Job, Option<ResolvedDependency>), Rejection> {
    let mut request = submission.request.clone();
    check_request(cluster.view(), actor, &actor.user, &mut request, None)?;
    if request.is_kept_or_notebook() && !submission.names_time_limit && request.deadline.is_none() {
        request.resources.time_limit = kept_time(cluster.settings(), &request.resources.partitions);
    }
    check_deadline(
        &request,
        request.begin.unwrap_or_default().max(cluster.now()),
    )?;
    let request = Arc::new(request);
    let job = Job {
        failures: None,
        id: cluster.next_id(),
        user: actor.user.clone(),
        script: submission.script.digest.clone(),
        environment: submission
            .environment
            .as_ref()
            .map(|blob| blob.digest.clone()),
        submitted_at: cluster.now(),
        started_at: None,
        ended_at: None,
        counts: StateCounts::of_one_state(
            State::Pending,
            request.array.as_ref().map_or(1, IndexSet::len),
        ),
        first_request: request.clone(),
        request,
    };
    let dependency = match parse_dependency(&job.request)? {
        Some(dependency) => Some(dependencies::resolve(
            cluster,
            dependency,
            &job,
            job.request.array.as_ref(),
            archive,
        )?),
        None => None,
    };
    Ok((job, dependency))
}

/// The default limit of a kept shell or a notebook, cut down to what each of its partitions allows.
fn kept_time(settings: &Settings, partitions: &[String]) -> Option<u64> {
    let most = partitions
        .iter()
        .filter_map(|name| settings.partition(name)?.max_time);
    Some(most.fold(settings.kept_time?, u64::min))
}
