//! What a node needs in order to run its part of an attempt.

use super::{forwarding, variables};
use crate::{
    cluster::Cluster,
    explain,
    model::{
        Attempt, AttemptId, Job, PARAMETER_PREFIX, StepStart,
        output::{Names, is_shared_by_tasks},
        placeholders,
    },
    options::{environment::Environment, script},
    store::{self, Store},
    terminal,
    wire::link::{Batch, JobContainer, Launch, SnapshotSource},
};
use std::sync::Arc;

pub fn defaults(cluster: &Cluster, attempt: &Attempt) -> Environment {
    let first = cluster.node(&attempt.allocation[0].node).ok();
    variables::defaults(
        first.and_then(|state| state.node.inventory.address.as_deref()),
        attempt,
    )
}

/// The variables that the job was submitted with.
pub fn stored_environment(store: &Store, job: &Job) -> store::Result<Environment> {
    let stored = job.environment.as_deref().map(|digest| store.blob(digest));
    let json = stored.transpose()?.flatten().unwrap_or_default();
    Ok(serde_json::from_slice(&json).unwrap_or_default())
}

/// Gives a kept step the variables of its job, which the cluster does not hold.
pub fn complete_kept_step(
    cluster: &Cluster,
    store: &Store,
    id: AttemptId,
    start: &mut StepStart,
) -> store::Result<()> {
    if let Some(task) = cluster.task(id.task)
        && let Some((job, attempt)) = cluster.job(task.job).zip(task.attempt.as_ref())
    {
        let mut environment = stored_environment(store, job)?;
        let describing = variables::for_share(cluster.settings(), job, task, attempt, 0);
        variables::remove_inherited(&mut environment, &describing);
        Arc::make_mut(&mut start.request).env = environment;
    }
    Ok(())
}

/// `None` if the attempt has ended meanwhile.
pub fn build(
    cluster: &Cluster,
    store: &Store,
    id: AttemptId,
    node: &str,
) -> store::Result<Option<Launch>> {
    let found = || {
        let task = cluster.task(id.task)?;
        let attempt = task.attempt.as_ref().filter(|attempt| attempt.id == id)?;
        let position = attempt
            .allocation
            .iter()
            .position(|share| share.node == node && !share.released)?;
        Some((cluster.job(task.job)?, task, attempt, position))
    };
    let Some((job, task, attempt, position)) = found() else {
        return Ok(None);
    };
    let request = &task.request;
    let mut variables = variables::for_share(cluster.settings(), job, task, attempt, position);
    // To the job, a try on a node that lacked its folder or its account was no start.
    let earlier = if id.number > 1 {
        store.attempts(id.task)?
    } else {
        Vec::new()
    };
    let restarts = earlier
        .iter()
        .filter(|earlier| {
            earlier.id != id && !earlier.was_turned_away() && !earlier.was_handed_over()
        })
        .count();
    for (_, count) in variables
        .iter_mut()
        .filter(|(name, _)| *name == "SLURM_RESTART_COUNT")
    {
        *count = (restarts > 0).then(|| restarts.to_string());
    }
    let parameters = store.parameters(job, task.index())?;
    let mut batch = None;
    if position == 0 && !request.interactive {
        let script = store.blob(&job.script)?.unwrap_or_default();
        let mut environment = stored_environment(store, job)?;
        variables::remove_inherited(&mut environment, &variables);
        let names = Names {
            request,
            user: &job.user,
            job: job.id,
            task: Some(task.id),
            index: task.index(),
            node: Some(node),
            parameters: parameters.clone(),
        };
        let appends_to = |pattern: Option<&String>| {
            request.append.unwrap_or(restarts > 0)
                || pattern.is_some_and(|pattern| is_shared_by_tasks(request, pattern))
        };
        batch = Some(Batch {
            interpreter: script::interpreter(&script),
            script,
            args: request
                .args
                .iter()
                .map(|word| placeholders::fill(word, &parameters))
                .collect(),
            login_environment: request.login_environment,
            environment,
            chdir: request.chdir.clone(),
            stdin: names.stdin(),
            stdout: names.stdout(),
            stderr: names.stderr(),
            append: appends_to(request.output.as_ref()),
            append_errors: Some(appends_to(request.error.as_ref())),
            divider: (restarts > 0).then(|| {
                let time = terminal::local_time(attempt.started_at);
                explain::attempt_divider(restarts + 1, &task.label().to_string(), node, &time)
            }),
            umask: request.umask,
        });
    }
    let mut defaults = defaults(cluster, attempt);
    if !request.interactive {
        // Python holds back what it prints to a file, and a kill would lose that.
        defaults.insert("PYTHONUNBUFFERED".to_string(), "1".to_string());
    }
    let parameters = parameters
        .into_iter()
        .map(|(name, value)| (format!("{PARAMETER_PREFIX}{name}"), value));
    let mut launch = Launch {
        attempt: id,
        user: job.user.clone(),
        share: attempt.allocation[position].clone(),
        batch,
        variables: variables
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_string(), value?)))
            .chain(parameters)
            .chain(variables::of_parts(task, attempt))
            .collect(),
        defaults,
        time_limit: attempt.time_limit,
        kill_grace: cluster.settings().kill_grace,
        warning: request.warning,
        snapshot: request.snapshot.as_ref().map(|snapshot| SnapshotSource {
            id: snapshot.id.clone(),
            origin: request.chdir.clone(),
            may_carry: restarts > 0 || task.dependency.is_some(),
            notes: Vec::new(),
        }),
        scratch_area: cluster
            .settings()
            .areas_on(node)
            .find(|area| area.scratch)
            .map(|area| area.path.clone()),
        own_tmpdir: request.own_tmpdir,
        container: request.container.clone().map(|options| JobContainer {
            options: *options,
            chdir: request.chdir.clone(),
        }),
        forwarding: None,
    };
    forwarding::adapt(&mut launch, cluster.settings(), task, attempt);
    Ok(Some(launch))
}
