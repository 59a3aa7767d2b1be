//! Jobs that hold GPUs and leave them idle. The owner is told once. If the settings allow it, the job is ended, but only
//! after a warning, and only while another job waits for those GPUs.

use super::{attempts, warnings};
use crate::{
    cluster::{state::Cluster, tables::IdleNotice},
    model::{Attempt, AttemptId, Cause, EventKind, IdleGpus, Stop, StopKind, TaskId},
    scheduler::waiting_for_idle_tasks,
};

struct IdleAttempt {
    id: AttemptId,
    idle: IdleGpus,
    uses_other_gpus: bool,
}

pub fn check(cluster: &mut Cluster) {
    let view = cluster.view();
    let now = view.now;
    let with_gpus = view
        .running
        .iter()
        .filter(|running| running.amount.gpus > 0.0);
    let found: Vec<IdleAttempt> = with_gpus
        .filter_map(|running| find_idle(cluster, cluster.attempt(running.task)?))
        .collect();
    let grace = view.settings.idle_grace;
    // A job that works on some of its GPUs would lose that work.
    let may_end = |attempt: &&IdleAttempt| grace.is_some() && !attempt.uses_other_gpus;
    let endable: Vec<TaskId> = found
        .iter()
        .filter(may_end)
        .map(|attempt| attempt.id.task)
        .collect();
    let waiting_for = waiting_for_idle_tasks(view, &endable);

    let mut notices = Vec::new();
    for IdleAttempt { id, idle, .. } in found {
        let before = cluster
            .idle_notices
            .get(id)
            .map(|notice| notice.ending_since);
        let Some((&waiting, grace_seconds)) = waiting_for.get(&id.task).zip(grace) else {
            let warning = EventKind::IdleGpus(idle);
            if before.is_none() {
                warnings::give(cluster, id.task, warning.clone());
            }
            notices.push((
                id,
                IdleNotice {
                    warning,
                    ending_since: None,
                },
            ));
            continue;
        };
        let waiting = cluster.view().name_of(waiting);
        let since = before.flatten().unwrap_or(now);
        let seconds_left = grace_seconds.saturating_sub(now.seconds_since(since));
        let warning = EventKind::IdleWarning {
            idle: idle.clone(),
            waiting: waiting.clone(),
            grace_seconds: seconds_left,
        };
        if before.flatten().is_none() {
            warnings::give(cluster, id.task, warning.clone());
        } else if seconds_left == 0 {
            let stop = Stop {
                kind: StopKind::Cancel,
                cause: Cause::IdleGpus { idle, waiting },
                by: None,
            };
            attempts::stop(cluster, id.task, stop);
        }
        notices.push((
            id,
            IdleNotice {
                warning,
                ending_since: Some(since),
            },
        ));
    }
    cluster.idle_notices.replace(notices);
}

fn find_idle(cluster: &Cluster, attempt: &Attempt) -> Option<IdleAttempt> {
    let gpus = cluster.idle_gpus(attempt);
    let seconds = gpus.iter().map(|gpu| gpu.idle_ms / 1000).min()?;
    let held: usize = attempt
        .allocation
        .iter()
        .map(|share| share.gpus.len())
        .sum();
    Some(IdleAttempt {
        id: attempt.id,
        uses_other_gpus: gpus.len() != held,
        idle: IdleGpus {
            gpus: gpus
                .iter()
                .map(|gpu| (gpu.node.clone(), gpu.index))
                .collect(),
            seconds,
        },
    })
}
