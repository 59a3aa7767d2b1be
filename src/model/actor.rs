//! Who gives a command, and whose jobs they may control.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Who is acting on the cluster.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Actor {
    pub user: String,
    pub admin: bool,
}

impl Actor {
    pub fn may_control(&self, owner: &str) -> bool {
        self.admin || self.user == owner
    }
}
