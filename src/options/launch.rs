//! The options of the commands that stay with their job: `srun`, `labq run` and `salloc`. Each takes most of the job
//! options, and has a table of its own that adds to them or replaces them.

use super::{
    Draft,
    Effect::{self, Command},
    JobOption, Origin, Setting, TABLE,
    draft::{option, set},
    getopt::{self, Operands},
    parts, sources,
    spec::{no_effect, refused},
    values::{self, flag},
};
use crate::model::{IndexSet, signals};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Launcher {
    Srun,
    /// `labq run`, which has srun's options and some more.
    Run,
    Salloc,
}

fn mpi(draft: &mut Draft, text: &str) -> Result<(), String> {
    let own = &mut draft.command.launch;
    match text {
        "none" | "pmi2" | "pmi" => own.no_pmi = text == "none",
        "list" => own.list_mpi = true,
        _ if text.starts_with("pmix") => {
            return Err(
                "labq has no PMIx server; start the program with mpirun, inside sbatch or salloc"
                    .into(),
            );
        }
        _ => {
            return Err(format!(
                "{text:?} is not a type of MPI here; write pmi2 for MPICH, or none"
            ));
        }
    }
    Ok(())
}

fn job_parts(text: &str) -> Result<Vec<usize>, String> {
    let numbers: IndexSet = text.parse()?;
    let numbers = numbers.iter().take(parts::MAX_PARTS + 1);
    Ok(numbers.map(|number| number as usize).collect())
}

fn cpu_bind(draft: &mut Draft, text: &str) -> Result<(), String> {
    if !text
        .split(',')
        .all(|word| ["none", "no", "q", "quiet"].contains(&word))
    {
        draft
            .notices
            .push(format!("--cpu-bind={text} has no effect: {UNBOUND}"));
    }
    Ok(())
}

fn immediate(text: &str) -> Result<Option<u32>, String> {
    if text.is_empty() {
        Ok(Some(1))
    } else {
        Ok(values::count_or_zero(text)?.or(Some(1)))
    }
}

const UNBOUND: &str = "on each node, a step's tasks share all of the step's CPUs";
const COPYING: &str = "srun copies no files; copy the program to each node with sbcast first";
const HOOKS: &str = "labq runs only the command; wrap it in a script";
const INTERRUPT: &str = "Ctrl-C always goes to the tasks, and a second one kills them";

const IMMEDIATE: JobOption = option(
    "immediate",
    "SECONDS",
    "Give up if the job cannot start within this many seconds; 1 if no number is given",
    Command(set!(command.launch.immediate = immediate)),
)
.short('I')
.optional();
const LOGIN: JobOption = refused(
    "get-user-env",
    "MODE",
    "the command gets your current environment; run `bash -l` for a login environment",
)
.optional();
const X11: JobOption = refused(
    "x11",
    "NODES",
    "labq does not forward X11 displays; use ssh -X to the job's node",
)
.optional();

#[rustfmt::skip]
static SRUN: &[JobOption] = &[
    option("jobid", "JOB", "Run inside this existing job; by default the job that you are in",
        Command(set!(command.launch.job = |text| text.parse().map(Some)))),
    option("pty", "", "Give task 0 a terminal", Command(set!(command.launch.pty = flag))),
    option("label", "", "Put the task's number before each line", Command(set!(command.launch.label = flag))).short('l').env(&["SLURM_LABELIO"]),
    option("unbuffered", "", "Print output at once, without waiting for whole lines; also turns off Python's buffering",
        Command(set!(command.launch.unbuffered = flag))).short('u').env(&["SLURM_UNBUFFEREDIO"]),
    option("kill-on-bad-exit", "0|1", "End all tasks when one fails",
        Command(set!(command.launch.kill_on_bad_exit = flag))).short('K').optional().env(&["SLURM_KILL_BAD_EXIT"]),
    option("wait", "SECONDS", "End all tasks this many seconds after the first task ends",
        Command(set!(command.launch.wait = values::count_or_zero))).short('W').env(&["SLURM_WAIT"]),
    IMMEDIATE,
    option("overlap", "", "Share CPUs and GPUs with other steps", Command(set!(command.launch.overlap = flag))).env(&["SLURM_OVERLAP"]),
    option("exact", "", "Run only on the CPUs that the step asks for; implied by --cpus-per-task",
        Command(set!(command.launch.exact = flag))).env(&["SLURM_EXACT"]),
    option("whole", "", "Take all of the job's CPUs on the step's nodes", Command(set!(command.launch.whole = flag))),
    option("overcommit", "", "Allow a step to run more tasks than the job has CPUs",
        Command(set!(command.launch.overcommit = flag))).short('O').env(&["SLURM_OVERCOMMIT"]),
    option("relative", "N", "Skip the job's first N nodes", Command(set!(command.launch.relative = values::count_or_zero))).short('r'),
    option("het-group", "PARTS", "Run in these parts of a heterogeneous job, such as 0,2-3; the first by default",
        Command(set!(command.launch.job_parts = job_parts))).alias(&["pack-group"]),
    option("preserve-env", "", "Leave the job's SLURM_NNODES and SLURM_NTASKS as they are",
        Command(set!(command.launch.preserve_counts = flag))).short('E'),
    option("mpi", "pmi2|none|list", "Whether tasks get a PMI server, as MPICH needs; they do by default", Command(mpi)).env(&["SLURM_MPI_TYPE"]),
    option("external-launcher", "", "For launchers such as mpirun: give the tasks all of the job's resources",
        Command(set!(command.launch.external_launcher = flag))),
    option("cpu-bind", "none", "Accepted for compatibility; labq never binds tasks to single CPUs", Command(cpu_bind)).alias(&["cpu_bind"]),

    no_effect("accel-bind", "TYPE", UNBOUND),
    no_effect("disable-status", "", INTERRUPT).short('X'),
    no_effect("msg-timeout", "SECONDS", "srun waits for the head for as long as it takes"),
    no_effect("quit-on-interrupt", "", INTERRUPT),
    no_effect("resv-ports", "N", "every job has one port, in MASTER_PORT").optional(),
    no_effect("slurmd-debug", "LEVEL", "errors on the nodes are always reported"),
    no_effect("threads", "N", "labq starts all nodes' tasks at once").short('T'),
    no_effect("treewidth", "N", "labq starts all nodes' tasks at once"),
    no_effect("wait-for-children", "", "processes that a task leaves running are ended when its step ends").optional(),

    refused("bcast", "PATH", COPYING).optional(),
    refused("bcast-exclude", "PATHS", COPYING),
    refused("compress", "TYPE", COPYING).optional(),
    refused("send-libs", "yes|no", COPYING).optional(),
    refused("prolog", "PROGRAM", HOOKS),
    refused("epilog", "PROGRAM", HOOKS),
    refused("task-prolog", "PROGRAM", HOOKS),
    refused("task-epilog", "PROGRAM", HOOKS),
    refused("multi-prog", "", "all tasks run the same command; use a script that picks a program by $SLURM_PROCID"),
    refused("no-allocate", "", "everything runs inside an allocation; remove the option").short('Z'),
    X11,
    LOGIN,
];

#[rustfmt::skip]
static RUN: &[JobOption] = &[
    option("keep", "", "Keep the command and its terminal running when you disconnect; reconnect with `labq attach`",
        Command(set!(command.launch.keep = flag))).labq_only(),
];

#[rustfmt::skip]
static SALLOC: &[JobOption] = &[
    IMMEDIATE,
    option("no-shell", "", "Start no shell, and return once the job runs; use the job with srun --jobid", Command(set!(command.launch.no_shell = flag))),
    option("kill-command", "SIGNAL", "The signal sent to the command if the job ends first; TERM by default",
        Command(set!(command.launch.kill_signal = |text| Some(text).filter(|text| !text.is_empty()).map(signals::parse).transpose())))
        .short('K').optional(),
    no_effect("bell", "", "labq rings no bell"),
    no_effect("no-bell", "", "labq rings no bell"),
    X11,
    LOGIN,
];

/// The job options that need a script, so that no launcher takes them.
const SCRIPT_ONLY: [&str; 18] = [
    "overflow",
    "overflow-after",
    "sbatch-arg",
    "snapshot-link",
    "grid",
    "each",
    "throttle",
    "retries",
    "requeue-on-timeout",
    "snapshot",
    "array",
    "wrap",
    "export-file",
    "requeue",
    "parsable",
    "wait",
    "batch",
    "ignore-pbs",
];
/// The job options that `labq notebook` has no use for.
const NOT_FOR_NOTEBOOKS: [&str; 17] = [
    "overflow",
    "overflow-after",
    "sbatch-arg",
    "hetjob",
    "snapshot-link",
    "grid",
    "each",
    "throttle",
    "retries",
    "requeue-on-timeout",
    "snapshot",
    "array",
    "wrap",
    "requeue",
    "parsable",
    "wait",
    "test-only",
];
/// The job options that need ranks, so that salloc does not take them.
const NOT_FOR_SALLOC: [&str; 6] = ["output", "error", "input", "open-mode", "export", "json"];

/// The job options that also describe a step.
const STEP_OPTIONS: [&str; 29] = [
    "tres-per-task",
    "gpu-bind",
    "tres-bind",
    "distribution",
    "propagate",
    "job-name",
    "cpus-per-task",
    "mem",
    "mem-per-cpu",
    "mem-per-gpu",
    "gpus",
    "gpus-per-node",
    "gres",
    "gpus-per-task",
    "cpus-per-gpu",
    "time",
    "nodes",
    "ntasks",
    "ntasks-per-node",
    "ntasks-per-gpu",
    "nodelist",
    "exclude",
    "exclusive",
    "chdir",
    "output",
    "error",
    "input",
    "open-mode",
    "export",
];

impl JobOption {
    pub fn is_for_notebooks(&self) -> bool {
        !NOT_FOR_NOTEBOOKS.contains(&self.long)
    }
}

impl Setting {
    /// Whether it applies only to a whole job, and not to a step.
    pub fn is_for_jobs(&self) -> bool {
        matches!(self.option.effect, Effect::Works(_) | Effect::Label(_))
            && !STEP_OPTIONS.contains(&self.option.long)
            && !self.option.is_about_containers()
    }
}

impl Launcher {
    /// The options that sbatch lacks, or gives another meaning.
    pub fn own_options(self) -> &'static [JobOption] {
        if self == Launcher::Salloc {
            SALLOC
        } else {
            SRUN
        }
    }

    pub fn options(self) -> Vec<&'static JobOption> {
        let applies = |option: &&JobOption| {
            let is_replaced = self.own_options().iter().any(|own| own.long == option.long);
            let needs_a_command = self == Launcher::Salloc && NOT_FOR_SALLOC.contains(&option.long);
            !is_replaced && !needs_a_command && !SCRIPT_ONLY.contains(&option.long)
        };
        let beyond_slurm = if self == Launcher::Run { RUN } else { &[] };
        beyond_slurm
            .iter()
            .chain(self.own_options())
            .chain(TABLE.iter().filter(applies))
            .collect()
    }

    /// The settings, and the command.
    pub fn read_arguments(self, words: &[String]) -> Result<(Vec<Setting>, Vec<String>), String> {
        let read = |words: &[String]| {
            getopt::parse(
                self.options(),
                words,
                Operands::EndOptions,
                &Origin::Argument,
            )
        };
        parts::read_all(words.to_vec(), &Origin::Argument, read)
    }

    /// A job's own `SLURM_*` variables describe that job, so srun reads few of them.
    pub fn read_variables(
        self,
        lookup: impl Fn(&str) -> Option<String>,
        for_new_job: bool,
    ) -> Vec<Setting> {
        let names = |option: &JobOption| -> Vec<String> {
            let renamed = |prefix| {
                option.variables.iter().filter_map(move |name| {
                    Some(format!("{prefix}{}", name.strip_prefix("SBATCH_")?))
                })
            };
            match (self, option.long) {
                (Launcher::Salloc, _) => renamed("SALLOC_").collect(),
                (_, "cpus-per-task") => vec!["SRUN_CPUS_PER_TASK".to_string()],
                (_, "gpu-bind" | "tres-bind") => renamed("SLURM_").collect(),
                (_, "output" | "error" | "input") => renamed("SRUN_").collect(),
                (_, "export") => renamed("SRUN_").map(|name| name + "_ENV").collect(),
                (_, "partition" | "account" | "qos" | "time" | "constraint" | "wckey")
                    if for_new_job =>
                {
                    renamed("SLURM_").collect()
                }
                (_, long) if SRUN.iter().any(|own| own.long == long) => option
                    .variables
                    .iter()
                    .map(|name| name.to_string())
                    .collect(),
                _ => Vec::new(),
            }
        };
        let named = self
            .options()
            .into_iter()
            .flat_map(|option| names(option).into_iter().map(move |name| (option, name)));
        sources::from_named_variables(named, lookup)
    }
}
