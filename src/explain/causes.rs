//! Why attempts, steps and tasks ended.

use crate::model::{
    Cause, Exit, IdleGpus, Reason, State, StepEnding, StepPlan, Task, TaskName, signals, units,
};
use std::fmt::{Display, Formatter, Result};

impl Display for Cause {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Cause::Exited {
                exit: Exit::Code(code),
            } => write!(f, "it exited with status {code}"),
            Cause::Exited {
                exit: Exit::Signal(signal),
            } => write!(f, "it was ended by {}", signals::name(*signal)),
            Cause::TimeLimit { seconds } => {
                write!(
                    f,
                    "it reached its time limit of {}; raise --time",
                    units::duration(*seconds)
                )
            }
            Cause::Remote { cluster, id, end } => {
                f.write_str(&super::remote::end(cluster, id.as_deref(), end))
            }
            Cause::ForwarderEnded { node } => write!(f, "its forwarder on {node} ended early"),
            Cause::LateExtension { node } => write!(
                f,
                "it reached its time limit before {node} learned that the limit was extended"
            ),
            Cause::OutOfMemory {
                node,
                limit_mib,
                peak_mib,
            } => {
                let limit = units::size(*limit_mib);
                let peak = peak_mib
                    .map(|mib| format!(", peak {}", units::size(mib)))
                    .unwrap_or_default();
                write!(
                    f,
                    "it ran out of memory on {node} (limit {limit}{peak}); raise --mem"
                )
            }
            Cause::OutOfGpuMemory {
                node,
                limit_mib,
                used_mib,
            } => {
                let used = units::exact_size(*used_mib);
                let limit = units::exact_size(*limit_mib);
                write!(
                    f,
                    "it used {used} of a shared GPU on {node} and had declared {limit}; raise --gpu-mem"
                )
            }
            Cause::OutOfScratch {
                node,
                limit_mib: 0,
                used_mib,
            } => {
                let used = units::size(*used_mib);
                write!(
                    f,
                    "it put {used} on the scratch disk of {node} without --tmp, and took space that was kept for \
                     others; use --tmp to ask for the space that the job needs"
                )
            }
            Cause::OutOfScratch {
                node,
                limit_mib,
                used_mib,
            } => {
                let used = units::size(*used_mib);
                let limit = units::size(*limit_mib);
                write!(
                    f,
                    "it put {used} on the scratch disk of {node} and had asked for {limit}; raise --tmp"
                )
            }
            Cause::CouldNotStart { node, error } => {
                write!(f, "it could not start on {node}: {error}")
            }
            Cause::MissingFolder {
                node,
                path,
                is_final,
            } => {
                write!(
                    f,
                    "{node} could not launch it: there is no folder {path} there"
                )?;
                if *is_final {
                    write!(
                        f,
                        ", nor on another node that the job may use; make it, or send a copy of it with --snapshot"
                    )?;
                }
                Ok(())
            }
            Cause::LaunchFailed { node, error } => write!(f, "{node} could not launch it: {error}"),
            Cause::GpuFailed { node, error } => write!(f, "on {node}, {error}"),
            Cause::NodeFailed { node, error } => write!(f, "{node} failed: {error}"),
            Cause::NodeRebooted { node } => write!(f, "{node} failed: it rebooted"),
            Cause::NodeDown { node, reason } => {
                write!(f, "{node} failed: it was declared down ({reason})")
            }
            Cause::StoppedUnasked { node } => write!(f, "{node} stopped it unasked"),
            Cause::EndedBeforeRestore => write!(
                f,
                "it ended before the head was restored from a backup, and how is not known"
            ),
            Cause::DeadlineMissed => write!(f, "it could no longer end before its deadline"),
            Cause::DependencyFailed { dependency } => {
                write!(f, "its dependency {dependency} can never be met")
            }
            Cause::Cancelled { by } => write!(f, "cancelled by {by}"),
            Cause::Requeued { by } => write!(f, "requeued by {by}"),
            Cause::RequeuedAfterEnd => write!(f, "by hand"),
            Cause::Preempted { for_task } => write!(
                f,
                "preempted for job {} of {}",
                for_task.label.brief(),
                for_task.user
            ),
            Cause::IdleGpus { idle, waiting } => write!(f, "{idle}, and {waiting} waited"),
            Cause::ClientGone { seconds } => {
                write!(f, "its client was gone for {}", units::duration(*seconds))
            }
            Cause::StepTimeLimit => StepEnding::TimedOut.fmt(f),
            Cause::StepFailed { error: text } | Cause::Text(text) => f.write_str(text),
        }
    }
}

impl Display for StepEnding {
    fn fmt(&self, f: &mut Formatter) -> Result {
        f.write_str(match self {
            StepEnding::Stopped(why) | StepEnding::Lost(why) => why,
            StepEnding::TimedOut => "it reached its time limit; raise --time",
            StepEnding::OutOfMemory => "its job ran out of memory; raise --mem",
            StepEnding::JobEnded => "its job ended",
        })
    }
}

impl Display for TaskName {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "{}'s job {}", self.user, self.label.brief())
    }
}

impl Display for IdleGpus {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let gpus: Vec<String> = self
            .gpus
            .iter()
            .map(|(node, index)| format!("GPU {index} of {node}"))
            .collect();
        write!(
            f,
            "it has left {} idle for {}",
            gpus.join(" and "),
            units::duration(self.seconds)
        )
    }
}

/// Why a step was stopped or failed, where its exit status does not say.
pub fn step_cause(plan: &StepPlan) -> Option<String> {
    match &plan.stop {
        Some(cause) => Some(cause.to_string()),
        None => plan.ending.as_ref().map(StepEnding::to_string),
    }
}

/// Why the task has ended or is ending, with Slurm's word for it.
pub fn end_reason(task: &Task) -> Option<Reason> {
    let cause = match &task.end {
        Some(end) => &end.cause,
        None => task.attempt.as_ref()?.cause()?,
    };
    let code = match task.state {
        State::Failed
            if task
                .attempt
                .as_ref()
                .is_some_and(|attempt| attempt.exit.is_none()) =>
        {
            "JobLaunchFailure"
        }
        State::Failed => "NonZeroExitCode",
        State::OutOfMemory => "OutOfMemory",
        State::Timeout => "TimeLimit",
        State::NodeFail => "NodeDown",
        State::Deadline => "DeadLine",
        _ => "None",
    };
    Some(Reason::new(code, cause.to_string()))
}
