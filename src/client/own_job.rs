//! For a command that runs inside a job: which attempt it belongs to, and how it survives a signal that it sends to
//! that job.

use crate::model::{AttemptId, Selector};
use std::env;
use tokio::signal::unix::{SignalKind, signal};

/// Lets this process survive a signal that it is about to bring on its own job. The signal can overtake the head's
/// reply, and a caller such as submitit takes a `scontrol requeue` that died of it for a failure of the job.
pub fn survive_signal(number: i32, target: &Selector) {
    let names_target = |variable| env::var(variable).is_ok_and(|id| id.parse() == Ok(target.id));
    if ["LABQ_JOB_ID", "LABQ_ARRAY_JOB_ID"]
        .into_iter()
        .any(names_target)
    {
        // The handler stays for the life of the process. Some signals, such as KILL, can have none.
        _ = signal(SignalKind::from_raw(number));
    }
}

/// The attempt that this process belongs to, if any.
pub fn attempt() -> Option<AttemptId> {
    Some(AttemptId {
        task: env::var("LABQ_JOB_ID").ok()?.parse().ok()?,
        number: env::var("LABQ_JOB_ATTEMPT").ok()?.parse().ok()?,
    })
}
