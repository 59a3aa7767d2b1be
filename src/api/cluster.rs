//! The documents on the head itself and its configuration.

use crate::model::{Actor, Settings, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ClusterView {
    pub version: String,
    pub hostname: String,
    pub started_at: Time,
    pub now: Time,
    /// Where the head listens, besides its socket.
    pub urls: Vec<String>,
    pub caller: Actor,
    pub settings: Settings,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Reloaded {
    /// Keys that have changed, and take effect at the head's next start.
    pub needs_restart: Vec<String>,
    /// What is valid, and may yet be a slip.
    #[serde(default)]
    pub notices: Vec<String>,
}
