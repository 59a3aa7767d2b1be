//! The lines that labq writes into a job's log. Those about its end are in Slurm's words, which people and tools search
//! for.

use crate::model::{Cause, Ending, TaskId, output::ATTEMPT_DIVIDER, units};

const SLURM_PREFIX: &str = "slurmstepd: error: ";

/// `job` is its label, and `time` is local.
pub fn attempt_divider(number: usize, job: &str, node: &str, time: &str) -> String {
    format!("{ATTEMPT_DIVIDER}{number} of job {job} starts on {node} at {time} =====")
}

/// Whether the line is one of those from here, or a warning.
pub fn is_labqs_line(line: &str) -> bool {
    [SLURM_PREFIX, ATTEMPT_DIVIDER, "labq: "]
        .iter()
        .any(|prefix| line.starts_with(prefix))
}

/// A script that labq has stopped.
pub struct StoppedScript<'a> {
    pub task: TaskId,
    pub user: &'a str,
    pub node: &'a str,
    /// Local, as in `2025-01-31T09:00:00`.
    pub time: &'a str,
}

impl StoppedScript<'_> {
    /// `None` if it ended by itself or never ran. `asked_for` is the head's cause, if the head has given one.
    pub fn last_lines(&self, ending: &Ending, asked_for: Option<&Cause>) -> Option<String> {
        Some(match ending {
            Ending::TimedOut => self.cancelled(" DUE TO TIME LIMIT"),
            Ending::OutOfMemory { .. } => self.out_of_memory(),
            Ending::OutOfGpuMemory {
                limit_mib,
                used_mib,
            } => self.over_limit("--gpu-mem", *limit_mib, *used_mib),
            Ending::OutOfScratch {
                limit_mib: 0,
                used_mib,
            } => {
                let used = units::size(*used_mib);
                let why = format!(
                    "it put {used} on the scratch disk, and took space that was kept for others; use --tmp to ask \
                     for the space that the job needs"
                );
                self.explained(&why, "")
            }
            Ending::OutOfScratch {
                limit_mib,
                used_mib,
            } => self.over_limit("--tmp", *limit_mib, *used_mib),
            Ending::GpuFailed(why) | Ending::Lost(why) => {
                self.explained(why, " DUE TO NODE FAILURE")
            }
            Ending::Stopped => {
                asked_for.map_or_else(|| self.cancelled(""), |cause| self.stopped_for(cause))
            }
            _ => return None,
        })
    }

    fn stopped_for(&self, cause: &Cause) -> String {
        match cause {
            Cause::Cancelled { by } if by == self.user => self.cancelled(""),
            Cause::Requeued { by } if by == self.user => self.cancelled(" DUE TO JOB REQUEUE"),
            Cause::Requeued { .. } => self.explained(cause, " DUE TO JOB REQUEUE"),
            Cause::Preempted { .. } => self.explained(cause, " DUE TO PREEMPTION"),
            Cause::TimeLimit { .. } | Cause::LateExtension { .. } => {
                self.cancelled(" DUE TO TIME LIMIT")
            }
            Cause::OutOfMemory { .. } => format!("labq: {cause}\n{}", self.out_of_memory()),
            Cause::LaunchFailed { .. }
            | Cause::GpuFailed { .. }
            | Cause::NodeFailed { .. }
            | Cause::NodeRebooted { .. }
            | Cause::NodeDown { .. } => self.explained(cause, " DUE TO NODE FAILURE"),
            _ => self.explained(cause, ""),
        }
    }

    fn cancelled(&self, due_to: &str) -> String {
        let StoppedScript {
            task, node, time, ..
        } = self;
        format!("{SLURM_PREFIX}*** JOB {task} ON {node} CANCELLED AT {time}{due_to} ***")
    }

    fn explained(&self, why: impl std::fmt::Display, due_to: &str) -> String {
        format!(
            "labq: the job was stopped: {why}\n{}",
            self.cancelled(due_to)
        )
    }

    fn over_limit(&self, option: &str, limit_mib: u64, used_mib: u64) -> String {
        let [limit, used] = [limit_mib, used_mib].map(units::size);
        self.explained(format!("it used {used}, and its {option} is {limit}"), "")
    }

    fn out_of_memory(&self) -> String {
        format!(
            "{SLURM_PREFIX}Detected 1 oom_kill event in StepId={}.batch. Some of the step tasks have been OOM Killed.",
            self.task
        )
    }
}
