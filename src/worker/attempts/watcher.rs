//! The task that follows one live attempt. It passes orders to the supervisor, and always ends by reporting an outcome.
//! If the supervisor has died without one, it first removes all that is left of the job.

use crate::{
    model::{AttemptId, Control, Ending, Outcome},
    runner::spool::Claim,
    worker::scratch,
};
use std::{io, os::unix::net::UnixStream, time::Duration};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::mpsc::{UnboundedReceiver, UnboundedSender},
    task::spawn_blocking,
};

/// An outcome that the head has not acknowledged by then is forced to disk.
const SYNC_AFTER: Duration = Duration::from_secs(1);

pub enum AttemptEvent {
    /// The attempt's folder has the outcome of a step, or an early one of its own.
    SpoolChanged(AttemptId),
    Ended(Box<Outcome>),
}

pub async fn watch(
    id: AttemptId,
    claim: Claim,
    supervisor: Option<UnixStream>,
    controls: UnboundedReceiver<Control>,
    events: UnboundedSender<AttemptEvent>,
) {
    if let Some(supervisor) = supervisor {
        _ = relay_until_closed(id, supervisor, controls, &events).await;
    }
    let outcome = match claim.outcome() {
        Some(outcome) => outcome,
        None => clean_up_after(id, &claim).await,
    };
    _ = events.send(AttemptEvent::Ended(outcome.into()));
    tokio::time::sleep(SYNC_AFTER).await;
    if claim.dir().exists() {
        spawn_blocking(move || claim.sync());
    }
}

/// A supervisor sends nothing but a byte whenever it has put something in the spool.
async fn relay_until_closed(
    id: AttemptId,
    supervisor: UnixStream,
    mut controls: UnboundedReceiver<Control>,
    events: &UnboundedSender<AttemptEvent>,
) -> io::Result<()> {
    supervisor.set_nonblocking(true)?;
    let mut supervisor = tokio::net::UnixStream::from_std(supervisor)?;
    loop {
        tokio::select! {
            Some(control) = controls.recv() => {
                let line = serde_json::to_string(&control)? + "\n";
                supervisor.write_all(line.as_bytes()).await?;
            }
            byte = supervisor.read_u8() => {
                byte?;
                _ = events.send(AttemptEvent::SpoolChanged(id));
            }
        }
    }
}

async fn clean_up_after(id: AttemptId, claim: &Claim) -> Outcome {
    if let Ok(spec) = claim.spec() {
        while !spec.cgroup.remove() {
            spec.cgroup.kill();
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        scratch::remove(spec.disk.tmpdir(id)).await;
    }
    let ending = if claim.has_started() {
        Ending::Lost("the job's supervisor was killed".into())
    } else {
        Ending::BadNode("the job's supervisor ended before it began".into())
    };
    let outcome = claim
        .early_outcome()
        .unwrap_or(Outcome::unmeasured(id, ending));
    _ = claim.put_outcome(&outcome);
    outcome
}
