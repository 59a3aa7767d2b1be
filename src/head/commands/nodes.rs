//! Commands that tie the links to workers to the cluster's nodes. A node is connected exactly while it has a link.

use crate::{
    api::NodeView,
    cluster::{self, NodeEvent},
    head::{
        event_loop::{Command, Core},
        views,
    },
    model::{NodeReport, Refusal, StepOutcome, TokenKind},
    wire::link::ToWorker,
};
use tokio::sync::mpsc::{UnboundedSender, WeakUnboundedSender};

/// It replaces any earlier link of the node.
pub struct ConnectWorker {
    pub name: String,
    pub report: Box<NodeReport>,
    pub step_outcomes: Vec<StepOutcome>,
    pub link: UnboundedSender<ToWorker>,
}

impl Command for ConnectWorker {
    type Reply = ();

    fn apply(self, core: &mut Core) -> Result<(), Refusal> {
        let ConnectWorker {
            name,
            report,
            step_outcomes,
            link,
        } = self;
        // The node may have been removed since its credential was checked.
        let tokens = core.store().tokens(core.cluster().now())?;
        if tokens
            .iter()
            .any(|token| token.kind == TokenKind::Node && token.subject == name)
        {
            core.apply(cluster::Command::Node {
                name: name.clone(),
                event: NodeEvent::Connected(report, step_outcomes),
            })?;
            core.links.insert(name, link);
        }
        Ok(())
    }
}

pub struct DisconnectWorker {
    pub name: String,
    pub link: WeakUnboundedSender<ToWorker>,
}

impl Command for DisconnectWorker {
    type Reply = ();

    fn apply(self, core: &mut Core) -> Result<(), Refusal> {
        // The link is gone if a newer connection has replaced it.
        if self.link.upgrade().is_some() {
            core.links.remove(&self.name);
            core.apply(cluster::Command::Node {
                name: self.name,
                event: NodeEvent::Disconnected,
            })?;
            core.announce_change();
        }
        Ok(())
    }
}

pub struct HearWorker {
    pub name: String,
    pub event: NodeEvent,
}

impl Command for HearWorker {
    type Reply = ();

    fn apply(self, core: &mut Core) -> Result<(), Refusal> {
        if matches!(self.event, NodeEvent::Observation(_)) {
            core.announce_change();
        }
        core.apply(cluster::Command::Node {
            name: self.name,
            event: self.event,
        })?;
        Ok(())
    }
}

/// For a message that depends on no commit. The reply says whether the node has a link.
pub struct SendToWorker {
    pub node: String,
    pub message: ToWorker,
}

impl Command for SendToWorker {
    type Reply = bool;

    fn apply(self, core: &mut Core) -> Result<bool, Refusal> {
        Ok(core
            .links
            .get(&self.node)
            .is_some_and(|link| link.send(self.message).is_ok()))
    }
}

/// Also revokes the node's credential. The reply is the node as it was.
pub struct RemoveNode(pub String);

impl Command for RemoveNode {
    type Reply = NodeView;

    fn apply(self, core: &mut Core) -> Result<NodeView, Refusal> {
        let RemoveNode(name) = self;
        let view = views::node(core.cluster(), core.cluster().node(&name)?);
        core.apply(cluster::Command::RemoveNode(name.clone()))?;
        core.links.remove(&name);
        core.write(|store, _| store.revoke_node(&name))?;
        Ok(view)
    }
}
