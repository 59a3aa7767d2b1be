//! What the cluster wants nodes to do.
//!
//! An order is sent only once the changes that led to it are committed. One for a node that is away is dropped, and
//! reconciliation makes up for it.

use crate::model::{AttemptId, Control, EventKind};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    pub node: String,
    pub kind: OrderKind,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OrderKind {
    Launch(AttemptId),
    Control(AttemptId, Control),
    /// The node shows this event to the attempt's owner.
    Warn(AttemptId, EventKind),
    /// The outcome is on disk, so the node may forget it.
    Acknowledge(AttemptId),
    /// An admin says that this GPU is well again, or gone for good.
    ClearGpu(u32),
    /// The paths of the shared areas that the node should have.
    WatchAreas(Vec<String>),
}
