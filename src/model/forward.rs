//! The web servers in jobs that links lead to.

use super::TaskId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A link's URLs all lie below a secret path, which is this followed by a secret.
pub const FORWARD_PATH_START: &str = "/labq-";
/// Among the variables that are stored with a notebook, the secret path of all its links.
pub const NOTEBOOK_PATH_VARIABLE: &str = "LABQ_NOTEBOOK_PATH";
/// The helper that starts JupyterLab.
pub const NOTEBOOK_SERVER: &str = "__notebook";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct ForwardTarget {
    pub task: TaskId,
    /// The node's place among those of the job.
    pub position: usize,
    /// Absent for the job's notebook, which has no port.
    pub port: Option<u16>,
}
