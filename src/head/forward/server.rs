//! Connects to a web server in a job, through the job's worker.

use crate::{
    head::{
        state::Head,
        streams::{BUFFER_BYTES, Stream, read_header},
    },
    model::{Actor, Capability, Code, ForwardTarget, Refusal},
    wire::link::StreamRequest,
};
use tokio::io::BufReader;

/// `None` if the job runs, and has no such server.
pub async fn connect(
    head: &Head,
    owner: &str,
    target: ForwardTarget,
) -> Result<Option<BufReader<Stream>>, Refusal> {
    let ForwardTarget {
        task,
        position,
        port,
    } = target;
    let owner = Actor {
        user: owner.to_string(),
        admin: false,
    };
    let cluster = head.event_loop.cluster().await?;
    let (_, _, attempt) = cluster.running_task(&owner, task)?;
    let Some(node) = attempt.allocation.get(position).map(|share| &share.node) else {
        return Ok(None);
    };
    let state = cluster.node(node)?;
    if state.is_connected() && !state.capabilities.contains(&Capability::InteractiveAccess) {
        return Err(Code::Conflict.because(format!(
            "the worker on {node} is too old for links; upgrade it"
        )));
    }
    let unreachable =
        || Code::Unavailable.because(format!("{node} is unreachable; try again once it is back"));
    let request = |stream| StreamRequest::Server {
        stream,
        attempt: attempt.id,
        port,
    };
    let stream = head
        .streams
        .open(node, request)
        .await
        .map_err(|_| unreachable())?;
    let mut stream = BufReader::with_capacity(BUFFER_BYTES, stream);
    let is_listening: bool = read_header(&mut stream).await.ok_or_else(unreachable)?;
    Ok(is_listening.then_some(stream))
}
