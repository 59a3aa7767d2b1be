//! What a node needs in order to run its part of an attempt.

use super::variables;
use crate::{
    cluster::Cluster,
    model::{
        Attempt, AttemptId,
        output::{Names, is_shared_by_tasks},
    },
    options::{environment::Environment, script},
    store::{self, Store},
    wire::link::{Batch, Launch, SnapshotSource},
};

pub fn defaults(cluster: &Cluster, attempt: &Attempt) -> Environment {
    let first = cluster.node(&attempt.allocation[0].node).ok();
    variables::defaults(
        first.and_then(|state| state.node.inventory.address.as_deref()),
        attempt,
    )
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
        .filter(|earlier| earlier.id != id && !earlier.was_turned_away())
        .count();
    for (_, count) in variables
        .iter_mut()
        .filter(|(name, _)| *name == "SLURM_RESTART_COUNT")
    {
        *count = (restarts > 0).then(|| restarts.to_string());
    }
    let mut batch = None;
    if position == 0 && !request.interactive {
        let script = store.blob(&job.script)?.unwrap_or_default();
        let stored = job
            .environment
            .as_deref()
            .map(|digest| store.blob(digest))
            .transpose()?
            .flatten();
        let mut environment: Environment = stored
            .and_then(|json| serde_json::from_slice(&json).ok())
            .unwrap_or_default();
        variables::remove_inherited(&mut environment, &variables);
        let names = Names {
            request,
            user: &job.user,
            job: job.id,
            task: Some(task.id),
            index: task.index(),
            node: Some(node),
        };
        let appends_to = |pattern: Option<&String>| {
            request.append.unwrap_or(restarts > 0)
                || pattern.is_some_and(|pattern| is_shared_by_tasks(request, pattern))
        };
        batch = Some(Batch {
            interpreter: script::interpreter(&script),
            script,
            args: request.args.clone(),
            login_environment: request.login_environment,
            environment,
            chdir: request.chdir.clone(),
            stdin: names.stdin(),
            stdout: names.stdout(),
            stderr: names.stderr(),
            append: appends_to(request.output.as_ref()),
            append_errors: Some(appends_to(request.error.as_ref())),
            umask: request.umask,
        });
    }
    Ok(Some(Launch {
        attempt: id,
        user: job.user.clone(),
        share: attempt.allocation[position].clone(),
        batch,
        variables: variables
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_string(), value?)))
            .collect(),
        defaults: defaults(cluster, attempt),
        time_limit: attempt.time_limit,
        kill_grace: cluster.settings().kill_grace,
        warning: request.warning,
        snapshot: request.snapshot.as_ref().map(|snapshot| SnapshotSource {
            id: snapshot.id.clone(),
            origin: request.chdir.clone(),
        }),
        scratch_area: cluster
            .settings()
            .areas_on(node)
            .find(|area| area.scratch)
            .map(|area| area.path.clone()),
        own_tmpdir: request.own_tmpdir,
    }))
}
