//! The baseline from which the worker measures a running job. A supervisor may have had other jobs before, and the
//! kernel's counters for it include those.

use crate::{
    model::{Usage, sum_of_known},
    sys::{children, process_table},
};
use serde::{Deserialize, Serialize};

/// A supervisor at the moment that it takes up a job.
#[derive(Serialize, Deserialize)]
pub struct JobStart {
    pub pid: u32,
    /// Absent if the job is as old as the process.
    pub uptime_ms: Option<u64>,
    pub used: Usage,
}

impl JobStart {
    pub fn now() -> JobStart {
        let own = children::own_usage();
        let of_children = children::usage();
        JobStart {
            pid: std::process::id(),
            uptime_ms: process_table::uptime_ms(),
            // /proc adds a process's own reads and writes to its children's.
            used: Usage {
                read_bytes: sum_of_known([own.read_bytes, of_children.read_bytes]),
                written_bytes: sum_of_known([own.written_bytes, of_children.written_bytes]),
                ..of_children
            },
        }
    }

    pub fn of_new_process(pid: u32) -> JobStart {
        JobStart {
            pid,
            uptime_ms: None,
            used: Usage::default(),
        }
    }
}
