//! What a worker can do that those of some earlier release could not.
//!
//! A worker states its capabilities when it connects. A job that needs one is placed only on nodes that have it.

use super::{Request, output::is_shared_by_tasks};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Capability {
    /// It can append to a script's error file while it empties its output file.
    SeparateAppendModes,
    /// It runs kept shells and notebooks, connects links to a job's servers, and writes warnings into a job.
    InteractiveAccess,
    /// It follows jobs on other clusters.
    Forwarding,
    /// One that a later release added.
    #[serde(other)]
    Unknown,
}

pub type Capabilities = BTreeSet<Capability>;

impl Capability {
    /// Those of this release's worker.
    pub const ALL: [Capability; 3] = [
        Capability::Forwarding,
        Capability::SeparateAppendModes,
        Capability::InteractiveAccess,
    ];

    /// Those that a node must have to run the request.
    pub fn needed_by(request: &Request) -> Capabilities {
        let mut needed = Capabilities::new();
        let is_shared = |pattern: &Option<String>| {
            pattern
                .as_ref()
                .is_some_and(|pattern| is_shared_by_tasks(request, pattern))
        };
        if request.append != Some(true) && is_shared(&request.error) && !is_shared(&request.output)
        {
            needed.insert(Capability::SeparateAppendModes);
        }
        if request.is_kept_or_notebook() {
            needed.insert(Capability::InteractiveAccess);
        }
        needed
    }
}
