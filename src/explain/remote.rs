//! What is said of jobs that go to other clusters.

use crate::{
    model::{Reason, RemoteEnd, RemoteJob, RemoteTrouble, Request, Time, units},
    scheduler::NotForwarded,
};

/// For a forwarded task. `None` while it runs there and all is well.
pub(super) fn status(remote: &RemoteJob, node: &str, is_stopping: bool) -> Option<Reason> {
    let cluster = &remote.cluster;
    let status = &remote.status;
    let meanwhile = match (is_stopping, remote.number()) {
        (true, _) => "it is cancelled there as soon as that is possible".to_string(),
        (_, Some(id)) => format!("job {id} continues there, but labq cannot see its state"),
        _ => "labq keeps trying to submit it".to_string(),
    };
    if let Some((cause, _)) = &remote.lost {
        let text = format!("no node follows it on {cluster} now, because {cause}; {meanwhile}");
        return Some(Reason::new("ClusterUnreachable", text));
    }
    Some(
        match (&status.trouble, remote.number(), &status.waits_for) {
            (Some(RemoteTrouble::NeedsLogin(error)), ..) => Reason::new(
                "ClusterLogin",
                format!(
                    "it needs a login to {cluster}; run `labq cluster login {cluster}` on {node} ({error})"
                ),
            ),
            (Some(RemoteTrouble::Unreachable(error)), ..) => Reason::new(
                "ClusterUnreachable",
                format!("{cluster} is unreachable from {node} ({error}); {meanwhile}"),
            ),
            (Some(RemoteTrouble::CommandFailed(error)), ..) => Reason::new(
                "ClusterError",
                format!("a command failed on {cluster} ({error}); {meanwhile}"),
            ),
            _ if is_stopping => return None,
            (_, None, _) => {
                Reason::new("Forwarding", format!("it is being submitted to {cluster}"))
            }
            (_, Some(id), Some(reason)) => Reason::new(
                "RemoteQueue",
                format!("it is job {id} in the queue of {cluster}, whose reason is {reason}"),
            ),
            (_, Some(id), None) if status.run.is_none() => Reason::new(
                "RemoteQueue",
                format!("it is job {id} in the queue of {cluster}"),
            ),
            _ => return None,
        },
    )
}

pub(super) fn not_forwarded(cluster: &str, why: &NotForwarded, now: Time) -> Reason {
    let (code, text) = match why {
        NotForwarded::UnknownCluster => (
            "BadConstraints",
            format!("it cannot go to {cluster}, which is no longer in the configuration"),
        ),
        NotForwarded::WaitsInLabUntil(time) => {
            let wait = units::duration(time.millis_since(now).div_ceil(1000));
            ("Forwarding", format!("it goes to {cluster} in {wait}"))
        }
        NotForwarded::ArrayThrottle(most) => (
            "JobArrayTaskLimit",
            format!(
                "it may go to {cluster} once fewer than {most} of its array's tasks are under way"
            ),
        ),
        NotForwarded::TooManyThere(most) => (
            "Forwarding",
            format!("it goes to {cluster} once its owner has fewer than {most} jobs there"),
        ),
        NotForwarded::NoNode => (
            "Forwarding",
            format!("it goes to {cluster} once a node that can follow it is in service"),
        ),
    };
    Reason::new(code, text)
}

pub(super) fn end(cluster: &str, id: Option<&str>, end: &RemoteEnd) -> String {
    let id = id.unwrap_or_default();
    match end {
        RemoteEnd::Finished { state, .. } => match state.as_str() {
            "OUT_OF_MEMORY" => format!("it ran out of memory on {cluster}; raise --mem"),
            "CANCELLED" => format!("someone cancelled it on {cluster}, where it was job {id}"),
            _ => format!("it ended as {state} on {cluster}, where it was job {id}"),
        },
        RemoteEnd::Refused(error) => format!("it could not be submitted to {cluster}: {error}"),
        RemoteEnd::Withdrawn => format!("it was withdrawn before it reached {cluster}"),
        RemoteEnd::Forgotten => {
            format!("{cluster} no longer knows job {id}, so how it ended is unknown; see its log")
        }
        RemoteEnd::ResultsLeft(_, error) => format!("it ran on {cluster} as job {id}, but {error}"),
    }
}

/// For a submission with `--overflow` that does not wait in the lab.
pub fn overflow_notice(request: &Request) -> Option<String> {
    let remote = request.remote.as_ref().filter(|remote| remote.skips_lab)?;
    Some(format!(
        "it could never run in the lab, so it goes to {} at once; to see why, submit with --test-only and without \
         --overflow",
        remote.cluster
    ))
}
