//! The most that labq accepts. Each is far above real use, and is listed in docs/limits.md.

pub const SCRIPT_BYTES: usize = 4 << 20;
pub const ENVIRONMENT_BYTES: usize = 1 << 20;
/// A script and an environment, with room for JSON's escapes.
pub const BODY_BYTES: usize = 12 << 20;
/// Of one user's bodies in the head's memory. Further ones wait.
pub const BODY_BYTES_AT_ONCE: usize = 4 * BODY_BYTES;
/// Of one user's bodies that have yet to arrive in full. Beyond it, only short ones are taken.
pub const ARRIVING_BYTES: u64 = 2 << 30;
/// A parsed value takes many times the bytes of a short one.
pub const JSON_VALUES: usize = 100_000;
pub const OPTIONS: usize = 1000;
pub const OPTION_BYTES: usize = 128 << 10;
pub const LABEL_BYTES: usize = 1024;
pub const ARRAY_TASKS: u64 = 1_000_001;
/// Of a sweep: its names, the rows of its table, and the bytes of a value.
pub const PARAMETERS: usize = 100;
pub const TABLE_ROWS: usize = 100_000;
pub const PARAMETER_BYTES: usize = 16 << 10;
/// For `--retries`, and for `--requeue-on-timeout`.
pub const RERUNS: u32 = 1000;
/// By index, in one list of ids.
pub const NAMED_TASKS: u64 = 2_000_000;
pub const ARRAY_INDEX: u32 = i32::MAX as u32;
pub const HOSTLIST_NAMES: usize = 65_536;
/// These stay in memory with the job.
pub const JOB_NODE_NAMES: usize = 4096;
pub const DEPENDENCIES: usize = 10_000;
/// CPUs, ranks, GPUs or nodes in one option.
pub const COUNT: u32 = 1_000_000;
/// That can be declared for one node.
pub const NODE_GPUS: u32 = 1024;
pub const MEMORY_MIB: u64 = 1 << 30;
pub const SECONDS: u64 = 10 * 366 * 86_400;
/// Of one user, unless the configuration says otherwise. An array is one.
pub const UNFINISHED_JOBS: usize = 200_000;
/// Of one user, to one daemon.
pub const CONNECTIONS: usize = 16_384;
/// That have not shown whose they are, to one daemon.
pub const UNKNOWN_CONNECTIONS: usize = 1024;
/// A request's line and headers.
pub const HEADER_BYTES: usize = 128 << 10;
/// That one user reads or follows at once. Each is a process on a node.
pub const OPEN_LOGS: usize = 256;
/// Of one user, with sessions and login links.
pub const TOKENS: usize = 1000;
pub const FAILED_LOGINS_A_MINUTE: u32 = 100;
pub const PAGE_ROWS: u32 = 10_000;
/// How often a task goes back into the queue after its node failed.
pub const AUTOMATIC_REQUEUES: u32 = 5;
/// In one job at a time. Further ones wait.
pub const RUNNING_STEPS: usize = 1000;
/// Of one step on one node, where they may outnumber the CPUs.
pub const OVERCOMMITTED_RANKS: u32 = 512;
pub const SNAPSHOT_FILES: usize = 100_000;
/// What the head keeps of a finished job's output, and of how many files.
pub const LOG_END_BYTES: u64 = 16 << 10;
pub const LOG_ENDS: u32 = 20_000;

pub fn check_node_gpus(count: u32) -> Result<(), String> {
    if count > NODE_GPUS {
        Err(format!("no box has more than {NODE_GPUS} GPUs; give fewer"))
    } else {
        Ok(())
    }
}
/// A task of an array that fails sooner than this may have met a broken node.
pub const QUICK_FAILURE_SECONDS: u64 = 60;
