//! The lines of a job's event log.

use crate::{
    api::JobEvent,
    model::{Event, EventKind, limits, signals, units},
};

pub fn job_event(event: Event) -> JobEvent {
    let Event {
        at,
        job,
        task,
        label,
        by,
        kind,
    } = event;
    JobEvent {
        at,
        job,
        task,
        label,
        by,
        kind: kind.name().to_string(),
        detail: event_detail(&kind),
    }
}

/// What follows the event's name.
pub fn event_detail(kind: &EventKind) -> String {
    match kind {
        EventKind::Submitted | EventKind::Held | EventKind::Released => String::new(),
        EventKind::Forwarded { to, node } => format!("to {to}, through {node}"),
        EventKind::Started(nodes) | EventKind::QueuedRemotely(nodes) => format!("on {nodes}"),
        EventKind::Signalled(signal) => signals::name(*signal),
        EventKind::OverGpuMemory(overuse) => overuse.to_string(),
        EventKind::IdleGpus(idle) => idle.to_string(),
        EventKind::IdleWarning {
            idle,
            waiting,
            grace_seconds,
        } => {
            let grace = units::duration(*grace_seconds);
            format!(
                "{idle}, and {waiting} waits; it will be ended in {grace} unless it uses the GPU"
            )
        }
        EventKind::TimeWarning {
            job,
            limit,
            left,
            longer,
        } => {
            let advice = match longer.map(units::duration) {
                Some(longer) => format!("`labq update {job} time={longer}` extends it"),
                None => "it cannot be extended, so save your work".to_string(),
            };
            format!(
                "it reaches its time limit of {} in {}; {advice}",
                units::duration(*limit),
                units::duration(*left)
            )
        }
        EventKind::FailsAt { place, tasks } => format!(
            "{tasks} tasks in a row failed within {} on {place} while others succeeded elsewhere, so the array keeps \
             off it",
            units::duration(limits::QUICK_FAILURE_SECONDS)
        ),
        EventKind::Stopping(cause)
        | EventKind::Requeued(cause)
        | EventKind::ForwarderLost(cause) => cause.to_string(),
        EventKind::Ended(state, cause) => format!("{state}: {cause}"),
        EventKind::Updated(text) | EventKind::Text { detail: text, .. } => text.clone(),
    }
}
