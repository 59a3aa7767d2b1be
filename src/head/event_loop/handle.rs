//! How the rest of the head reaches the loop: by sending it a command, or by asking for a copy of the cluster.

use super::core::{Committed, Core};
use crate::{
    cluster::Cluster,
    head::fair_queue,
    model::{Code, Refusal},
};
use std::sync::mpsc;
use tokio::sync::{oneshot, watch};

/// A change to the head's state. They are all in `head/commands/`.
pub trait Command: Send + 'static {
    type Reply: Send + 'static;

    /// The reply is sent once what this has done is on disk.
    fn apply(self, core: &mut Core) -> Result<Self::Reply, Refusal>;
}

/// A command with a second part, which runs after the commit and sees what the scheduler has made of the first.
pub trait TwoPhaseCommand: Send + 'static {
    type Applied: 'static;
    type Reply: Send + 'static;

    fn before_commit(self, core: &mut Core) -> Result<Self::Applied, Refusal>;
    fn after_commit(
        applied: Self::Applied,
        committed: &mut Committed,
    ) -> Result<Self::Reply, Refusal>;
}

impl<C: Command> TwoPhaseCommand for C {
    type Applied = C::Reply;
    type Reply = C::Reply;

    fn before_commit(self, core: &mut Core) -> Result<C::Reply, Refusal> {
        self.apply(core)
    }

    fn after_commit(reply: C::Reply, _: &mut Committed) -> Result<C::Reply, Refusal> {
        Ok(reply)
    }
}

/// A command of any type, on its way to the loop.
pub type Envelope = Box<dyn FnOnce(&mut Core) -> Option<PendingReply> + Send>;
/// Is called with the committed state, or with why the commit failed.
pub type PendingReply = Box<dyn FnOnce(Result<&mut Committed, &Refusal>)>;

#[derive(Clone)]
pub struct EventLoop {
    pub(super) commands: mpsc::Sender<Envelope>,
    pub(super) revision: watch::Receiver<u64>,
}

impl EventLoop {
    pub async fn send<C: TwoPhaseCommand>(&self, command: C) -> Result<C::Reply, Refusal> {
        let (reply, replied) = oneshot::channel();
        let permit = fair_queue::to_use_the_loop().await;
        _ = self.commands.send(Box::new(move |core| {
            let applied = command.before_commit(core);
            drop(permit);
            Some(Box::new(move |committed| {
                let committed = committed.map_err(Refusal::clone);
                _ = reply
                    .send(committed.and_then(|committed| C::after_commit(applied?, committed)));
            }))
        }));
        replied
            .await
            .unwrap_or_else(|_| Err(Code::Unavailable.because("the head is stopping; try again")))
    }

    /// For a command whose reply nobody waits for.
    pub fn post(&self, command: impl Command<Reply = ()>) {
        _ = self.commands.send(Box::new(move |core| {
            _ = command.apply(core);
            None
        }));
    }

    /// A copy that is at least as new as anything that has been read from the database. It is committed state only.
    pub async fn cluster(&self) -> Result<Cluster, Refusal> {
        self.send(CopyCluster).await
    }

    /// Changes after every commit that changed something.
    pub fn revision(&self) -> watch::Receiver<u64> {
        let mut revision = self.revision.clone();
        revision.mark_unchanged();
        revision
    }
}

struct CopyCluster;

impl TwoPhaseCommand for CopyCluster {
    type Applied = ();
    type Reply = Cluster;

    fn before_commit(self, _: &mut Core) -> Result<(), Refusal> {
        Ok(())
    }

    fn after_commit((): (), committed: &mut Committed) -> Result<Cluster, Refusal> {
        Ok(committed.cluster.clone())
    }
}
