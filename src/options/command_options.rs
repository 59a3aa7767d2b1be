//! Where the options go that change what the submitting command does, and not the job. They are never sent to the head
//! as options.

use crate::model::{Propagate, Selector};

#[derive(Clone, Debug, Default)]
pub struct CommandOptions {
    pub help: bool,
    pub version: bool,
    pub json: bool,
    pub parsable: bool,
    pub quiet: bool,
    pub verbose: bool,
    pub wait: bool,
    pub table_file: Option<String>,
    pub node_file: Option<String>,
    pub exclude_file: Option<String>,
    pub propagate: Propagate,
    pub export_file: Option<String>,
    pub snapshot_links: Vec<String>,
    pub launch: LaunchOptions,
}

/// Those of `srun`, `labq run` and `salloc` alone.
#[derive(Clone, Debug, Default)]
pub struct LaunchOptions {
    pub job: Option<Selector>,
    pub label: bool,
    pub unbuffered: bool,
    pub pty: bool,
    pub keep: bool,
    pub kill_on_bad_exit: bool,
    /// Seconds that the other ranks get once the first has ended.
    pub wait: Option<u32>,
    /// Seconds after which to give up waiting for resources.
    pub immediate: Option<u32>,
    pub overlap: bool,
    pub exact: bool,
    pub whole: bool,
    pub overcommit: bool,
    pub relative: Option<u32>,
    /// The parts of a heterogeneous job to run in.
    pub job_parts: Vec<usize>,
    pub preserve_counts: bool,
    pub external_launcher: bool,
    pub no_pmi: bool,
    pub list_mpi: bool,
    pub no_shell: bool,
    pub kill_signal: Option<i32>,
}
