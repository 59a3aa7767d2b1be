//! Turns the command line of `srun`, `labq run` or `salloc` into a job that has no script, and into a step.

use super::{OutputDestination, RelayOptions, StepLaunch, relay_options::InputSource};
use crate::{
    api::NewJob,
    client::{local, submission},
    model::{Distribution, Refusal, ResourceRequest, Selector, StepRequest, output::is_per_rank},
    options::{self, Draft, Launcher, Origin, Setting},
    sys::ulimits,
    terminal,
};
use std::env;

/// MPI's daemons, which mpirun and mpiexec start through srun and which start the real ranks.
const MPI_DAEMONS: [&str; 3] = ["orted", "prted", "hydra_pmi_proxy"];
const DEV_NULL: &str = "/dev/null";
const NOT_WITH_KEEP: [&str; 8] = [
    "jobid",
    "input",
    "output",
    "error",
    "label",
    "unbuffered",
    "kill-on-bad-exit",
    "wait",
];

pub struct CommandLine {
    pub draft: Draft,
    pub command: Vec<String>,
    /// The job to run in. Without one, a job is made.
    pub job: Option<Selector>,
    pub(super) settings: Vec<Setting>,
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The job that this command runs in.
fn enclosing_job() -> Result<Option<Selector>, Refusal> {
    let Some(id) = variable("SLURM_JOB_ID").or_else(|| variable("SLURM_JOBID")) else {
        return Ok(None);
    };
    id.parse()
        .map(Some)
        .map_err(|why| Refusal::invalid(format!("SLURM_JOB_ID: {why}")))
}

/// A step is laid out as its job asked, unless it says otherwise.
fn inherit_layout(settings: &mut Vec<Setting>) -> Result<(), Refusal> {
    let has = |long: &str| settings.iter().any(|setting| setting.option.long == long);
    let layout = variable("SLURM_DISTRIBUTION").filter(|_| !has("distribution"));
    let names_nodes = has("nodelist") || has("nodefile") || variable("SLURM_HOSTFILE").is_some();
    let rank_nodes = variable("SLURM_ARBITRARY_NODELIST").filter(|_| !names_nodes && !has("nodes"));
    let inherited = match (
        layout.as_deref(),
        variable("SLURM_DIST_PLANESIZE"),
        rank_nodes,
    ) {
        (Some("plane"), Some(size), _) => vec![("distribution", format!("plane={size}"))],
        (Some("arbitrary"), _, Some(nodes)) => {
            vec![("distribution", "arbitrary".into()), ("nodelist", nodes)]
        }
        (None | Some("plane" | "arbitrary"), ..) => Vec::new(),
        (Some(layout), ..) => vec![("distribution", layout.to_string())],
    };
    for (name, value) in inherited {
        let origin = Origin::Variable("SLURM_DISTRIBUTION".into());
        settings.insert(
            0,
            Setting {
                origin,
                ..options::from_field(name, value)?
            },
        );
    }
    Ok(())
}

impl CommandLine {
    /// With `joins_enclosing_job`, a command inside a job runs in that job.
    pub fn read(
        launcher: Launcher,
        words: &[String],
        joins_enclosing_job: bool,
    ) -> Result<CommandLine, Refusal> {
        let (arguments, command) = launcher.read_arguments(words).map_err(Refusal::invalid)?;
        CommandLine::new(launcher, arguments, command, joins_enclosing_job)
    }

    /// As [`CommandLine::read`], for words that have been split into options and a command.
    pub fn new(
        launcher: Launcher,
        arguments: Vec<Setting>,
        command: Vec<String>,
        joins_enclosing_job: bool,
    ) -> Result<CommandLine, Refusal> {
        let mut from_command_line = Draft::new(crate::sys::now(), jiff::tz::TimeZone::system);
        from_command_line.apply_all(&arguments)?;
        let job = match from_command_line.command.launch.job {
            Some(job) => Some(job),
            None if joins_enclosing_job => enclosing_job()?,
            None => None,
        };
        let mut settings = launcher.read_variables(variable, job.is_none());
        settings.extend(arguments);
        if job.is_some() {
            inherit_layout(&mut settings)?;
        }
        local::read_node_files(&mut settings)?;
        let mut draft = Draft::new(crate::sys::now(), jiff::tz::TimeZone::system);
        if let Some(job) = &job {
            if from_command_line.test_only {
                return Err(Refusal::invalid(format!(
                    "--test-only is for new jobs, and this would run in job {job}; remove the option"
                )));
            }
            draft.is_step = true;
            let job_only = settings.extract_if(.., |setting| setting.is_for_jobs());
            draft.notices.extend(job_only.map(|setting| {
                format!("{setting} has no effect: job {job} already has its resources")
            }));
        }
        draft.apply_all(&settings)?;
        let own = &draft.command.launch;
        if job.is_none() && (own.overcommit || own.relative.is_some()) {
            draft
                .notices
                .push("--overcommit and --relative have no effect outside a job".to_string());
        }
        draft.finish()?;
        local::expand_chdir(&mut draft)?;
        local::expand_files(&mut draft)?;
        Ok(CommandLine {
            draft,
            command,
            job,
            settings,
        })
    }

    pub fn program(&self) -> Option<&str> {
        self.command
            .first()
            .and_then(|path| path.rsplit('/').next())
    }

    /// `name` is the job's, unless the line gives one.
    pub fn new_job(&self, name: &str, span_nodes: bool) -> Result<NewJob, Refusal> {
        let job = submission::describe(name, span_nodes, &self.settings, &self.draft)?;
        let unattended = self.draft.command.launch.no_shell;
        // For `labq shell` and ssh, which start from the job's variables. The step gives the notices about them.
        let mut environment = local::own_environment(&mut Vec::new());
        ulimits::add_own(&mut environment, &self.draft.command.propagate);
        Ok(NewJob {
            interactive: true,
            unattended,
            env: Some(environment),
            command: self.command.first().cloned(),
            ..job
        })
    }

    /// For `--keep`: a job whose command the head starts.
    pub fn new_kept_job(&self, name: &str) -> Result<NewJob, Refusal> {
        let is_about_steps = |setting: &&Setting| {
            setting.origin == Origin::Argument && NOT_WITH_KEEP.contains(&setting.option.long)
        };
        if let Some(setting) = self.settings.iter().find(is_about_steps) {
            return Err(Refusal::invalid(format!(
                "--keep runs one command on a terminal in a new job, so {setting} does not apply; remove it"
            )));
        }
        Ok(NewJob {
            keep: Some(terminal::window()),
            args: self.command.iter().skip(1).cloned().collect(),
            ..self.new_job(name, false)?
        })
    }

    /// What a step asks of a job that exists. A job that is made for the step has it all already.
    fn resources(&self) -> ResourceRequest {
        let Some(job) = &self.job else {
            return ResourceRequest::default();
        };
        let mut resources = ResourceRequest {
            exclusive: false,
            exclusive_to_user: false,
            ..ResourceRequest::clone(&self.draft.request.resources)
        };
        let names_rank_count = resources
            .total_ranks()
            .or(resources.ranks_per_node)
            .or(resources.ranks_per_gpu)
            .is_some();
        let names_placement = resources.nodes.is_some()
            || resources.gpus.is_some()
            || !(resources.nodelist.is_empty()
                && resources.exclude.is_empty()
                && resources.among.is_empty());
        let is_inside = variable("SLURM_JOB_ID") == Some(job.to_string());
        if is_inside
            && !names_rank_count
            && !names_placement
            && variable("SLURM_HET_SIZE").is_none()
            && self.draft.command.launch.relative.is_none()
        {
            // Scripts set it to steer the srun that follows.
            resources.ranks = variable("SLURM_NTASKS")
                .and_then(|count| count.parse().ok())
                .filter(|&count| count > 0);
        }
        resources
    }

    pub fn launch(&mut self) -> Result<StepLaunch, Refusal> {
        let resources = self.resources();
        let is_daemon = self
            .program()
            .is_some_and(|program| MPI_DAEMONS.contains(&program));
        let environment = local::own_environment(&mut self.draft.notices);
        let asked = &self.draft.request;
        let own = &self.draft.command.launch;
        if asked.distribution == Some(Distribution::Arbitrary) && asked.rank_nodes.is_empty() {
            return Err(Refusal::invalid(
                "--distribution=arbitrary needs the node of each task; give --nodelist, or set SLURM_HOSTFILE",
            ));
        }
        if own.pty && (asked.input.is_some() || asked.output.is_some() || asked.error.is_some()) {
            return Err(Refusal::invalid(
                "--pty cannot be combined with --input, --output or --error; keep one or the other",
            ));
        }
        let mut env = self.draft.export.select(&environment)?;
        ulimits::add_own(&mut env, &self.draft.command.propagate);
        if own.unbuffered {
            env.entry("PYTHONUNBUFFERED".to_string())
                .or_insert("1".to_string());
        }
        let (input, input_rank, source) = match asked.input.as_deref() {
            None | Some("all") => (None, None, InputSource::Stdin),
            Some("none") => (Some(DEV_NULL.to_string()), None, InputSource::Nothing),
            Some(rank) if rank.parse::<u32>().is_ok() => {
                (None, rank.parse().ok(), InputSource::Stdin)
            }
            Some(pattern) if is_per_rank(pattern) => {
                (Some(pattern.to_string()), None, InputSource::Nothing)
            }
            Some(pattern) => (None, None, InputSource::File(pattern.to_string())),
        };
        // Labels are put on here, so labelled output cannot go straight to its files.
        let route = |pattern: Option<&str>| match pattern {
            None | Some("all") => (None, OutputDestination::Own(None)),
            Some("none") => (Some(DEV_NULL.to_string()), OutputDestination::Own(None)),
            Some(rank) if rank.parse::<u32>().is_ok() => {
                (None, OutputDestination::Own(rank.parse().ok()))
            }
            Some(pattern) if is_per_rank(pattern) && !own.label => {
                (Some(pattern.to_string()), OutputDestination::Own(None))
            }
            Some(pattern) => (None, OutputDestination::File(pattern.to_string())),
        };
        let (output, stdout) = route(asked.output.as_deref());
        let (error, stderr) = route(asked.error.as_deref().or(asked.output.as_deref()));
        let names_gpus =
            |setting: &Setting| ["gpus", "gpus-per-node", "gres"].contains(&setting.option.long);
        let launcher = own.external_launcher || is_daemon;
        let is_inside = self
            .job
            .as_ref()
            .is_some_and(|job| variable("SLURM_JOB_ID") == Some(job.to_string()));
        let request = StepRequest {
            name: asked.name.clone(),
            command: self.command.clone(),
            env,
            chdir: Some(local::working_folder(&self.draft)?),
            umask: Some(asked.umask.unwrap_or_else(local::current_umask)),
            // A job that is made for the step has it already.
            container: asked.container.clone().filter(|_| self.job.is_some()),
            no_gpus: !asked.resources.wants_gpus() && self.settings.iter().any(names_gpus),
            relative: if self.job.is_some() {
                own.relative.unwrap_or(0) as usize
            } else {
                0
            },
            cyclic: asked.distribution == Some(Distribution::Cyclic),
            plane: match asked.distribution {
                Some(Distribution::Plane(size)) => Some(size),
                _ => None,
            },
            rank_nodes: asked.rank_nodes.clone(),
            gpu_binding: asked.gpu_binding.as_deref().cloned().filter(|_| !launcher),
            job_part: own.job_parts.first().copied(),
            further: Vec::new(),
            exact: (own.exact
                || asked.resources.exclusive && self.job.is_some()
                || resources.cpus_per_rank.is_some())
                && !launcher,
            whole: own.whole,
            // A person at a shell starts other steps from it, and should not wait for the ones that run.
            overlap: own.overlap || own.pty || launcher,
            overcommit: own.overcommit,
            launcher,
            parent: if is_inside {
                variable("SLURM_STEP_ID").and_then(|number| number.parse().ok())
            } else {
                None
            },
            input,
            output,
            error,
            append: false,
            input_rank,
            terminal: own.pty.then(terminal::window),
            plain: false,
            preserve_counts: own.preserve_counts,
            pmi: !own.no_pmi && !own.pty && !launcher,
            ends_job: self.job.is_none(),
            resources,
        };
        let relay = RelayOptions {
            label: own.label && !own.pty,
            unbuffered: own.unbuffered,
            kill_on_bad_exit: own.kill_on_bad_exit,
            wait: own.wait,
            source,
            destinations: [stdout, stderr],
            ignores_hang_up: false,
        };
        Ok(StepLaunch {
            request,
            relay,
            append: asked.append,
            immediate: own.immediate,
            announces_job: false,
        })
    }
}
