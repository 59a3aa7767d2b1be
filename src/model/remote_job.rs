//! What the head stores of a job that it has forwarded to another cluster.

use super::{Cause, RemoteLogin, RemoteStatus, Time};
use serde::{Deserialize, Serialize};

/// One submission. It passes from attempt to attempt if forwarders are lost.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteJob {
    pub cluster: String,
    pub login: RemoteLogin,
    /// Names the submission there, so that it is made once however often it is tried.
    pub key: String,
    pub forwarded_at: Time,
    pub status: RemoteStatus,
    /// An earlier forwarder ran, so the job may be there although `status` has no id.
    pub may_exist: bool,
    /// Forwarders that were lost in a row.
    pub losses: u32,
    /// Set once this attempt's forwarder is gone: why, and when the next may take over.
    pub lost: Option<(Cause, Time)>,
}

impl RemoteJob {
    /// Slurm's id for it, without the name that a site with several clusters adds.
    pub fn number(&self) -> Option<&str> {
        self.status.id.as_ref()?.split(';').next()
    }
}
