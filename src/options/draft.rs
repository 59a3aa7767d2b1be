use super::{Effect, JobOption, environment::Export, values, when};
use crate::model::{Code, Memory, Refusal, Request, Time, limits, paths, units};
use jiff::tz::TimeZone;
use std::fmt;

/// One option with its value, and where it was written.
#[derive(Clone)]
pub struct Setting {
    pub option: &'static JobOption,
    pub value: String,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Line(usize),
    Variable(String),
    Argument,
    Field(String),
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Origin::Line(number) => write!(f, "line {number}: --{}", self.option.long),
            Origin::Variable(name) => write!(f, "{name} (--{})", self.option.long),
            Origin::Argument => write!(f, "--{}", self.option.long),
            Origin::Field(name) => f.write_str(name),
        }
    }
}

/// Options that steer the submitting command, and not the job.
#[derive(Clone, Debug, Default)]
pub struct CommandOptions {
    pub help: bool,
    pub version: bool,
    pub json: bool,
    pub parsable: bool,
    pub quiet: bool,
    pub verbose: bool,
    pub wait: bool,
    pub node_file: Option<String>,
    pub export_file: Option<String>,
    pub launch: super::LaunchOptions,
}

/// A request in the making. Later settings override earlier ones.
pub struct Draft {
    pub request: Request,
    pub command: CommandOptions,
    pub export: Export,
    /// A command to run in place of a script.
    pub wrap: Option<String>,
    pub test_only: bool,
    /// It describes a step, which has its job's GPUs without naming them.
    pub is_step: bool,
    pub clusters: Vec<String>,
    /// What was accepted but will have no effect.
    pub notices: Vec<String>,
    now: Time,
    /// Finding it takes a millisecond, and few submissions name a time of day.
    zone: fn() -> TimeZone,
    memory_set_by: Option<Setting>,
}

impl Draft {
    pub fn new(now: Time, zone: fn() -> TimeZone) -> Draft {
        Draft {
            request: Request::default(),
            command: CommandOptions::default(),
            export: Export::default(),
            wrap: None,
            test_only: false,
            is_step: false,
            clusters: Vec::new(),
            notices: Vec::new(),
            now,
            zone,
            memory_set_by: None,
        }
    }

    pub fn apply_all<'a>(
        &mut self,
        settings: impl IntoIterator<Item = &'a Setting>,
    ) -> Result<(), Refusal> {
        let settings: Vec<_> = settings.into_iter().collect();
        check_count(settings.len())?;
        settings
            .into_iter()
            .try_for_each(|setting| self.apply(setting))
    }

    fn apply(&mut self, setting: &Setting) -> Result<(), Refusal> {
        let value = &setting.value;
        if value.len() > limits::OPTION_BYTES {
            let detail = format!(
                "{setting}: the value is over {} bytes; shorten it",
                limits::OPTION_BYTES
            );
            return Err(Code::TooLarge.because(detail));
        }
        let applied = match setting.option.effect {
            Effect::Works(set) | Effect::Label(set) | Effect::Command(set) => set(self, value),
            Effect::Notice(why) => {
                self.notices.push(format!("{setting} has no effect: {why}"));
                Ok(())
            }
            Effect::Refused(why) => Err(why.to_string()),
        };
        let in_script = matches!(setting.origin, Origin::Line(_));
        applied.and_then(|()| self.check_one_memory_option(setting)).map_err(|why| {
            let hint =
                "variables are not expanded in #SBATCH lines; write the value, or pass the option to the command";
            Refusal::invalid(match value.contains('$') && in_script {
                true => format!("{setting}: {value:?}: {hint}"),
                false => format!("{setting}: {why}"),
            })
        })
    }

    /// The command line may override the script's way of counting memory, but one place must choose one way.
    fn check_one_memory_option(&mut self, setting: &Setting) -> Result<(), String> {
        if !setting.option.sets_memory() {
            return Ok(());
        }
        let place = |setting: &Setting| std::mem::discriminant(&setting.origin);
        match self.memory_set_by.replace(setting.clone()) {
            Some(other)
                if other.option.long != setting.option.long && place(&other) == place(setting) =>
            {
                Err(format!(
                    "it and --{} are mutually exclusive; keep one",
                    other.option.long
                ))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn moment(&self, text: &str) -> Result<Option<Time>, String> {
        when::parse(
            text,
            &self.now.in_zone(&(self.zone)()),
            when::Looking::Ahead,
        )
        .map(Some)
    }

    /// Fills in the submitter's variables in the folders of the job's files. A file's own name stays, as with Slurm.
    pub fn expand_files(
        &mut self,
        user: &str,
        value_of: impl Fn(&str) -> Option<String>,
    ) -> Result<(), Refusal> {
        let Request {
            input,
            output,
            error,
            ..
        } = &mut self.request;
        for (option, path) in [("input", input), ("output", output), ("error", error)] {
            let Some((folder, name)) = path.as_ref().and_then(|path| path.rsplit_once('/')) else {
                continue;
            };
            // A value is no pattern.
            let folder = paths::expand(folder, user, |name| {
                value_of(name).map(|value| value.replace('%', "%%"))
            });
            let checked = folder.and_then(|folder| values::path(&format!("{folder}/{name}")));
            *path = checked.map_err(|why| Refusal::invalid(format!("--{option}: {why}")))?;
        }
        Ok(())
    }

    /// As [`Draft::expand_files`], for the working folder.
    pub fn expand_chdir(
        &mut self,
        user: &str,
        value_of: impl Fn(&str) -> Option<String>,
    ) -> Result<(), Refusal> {
        let Some(folder) = &self.request.chdir else {
            return Ok(());
        };
        let checked =
            paths::expand(folder, user, value_of).and_then(|folder| values::path(&folder));
        self.request.chdir = checked.map_err(|why| Refusal::invalid(format!("--chdir: {why}")))?;
        Ok(())
    }

    /// Checks what only the options together can get wrong, and settles what Slurm settles with a warning.
    pub fn finish(&mut self) -> Result<(), Refusal> {
        let resources = &mut self.request.resources;
        let refuse = |detail: String| Err(Refusal::invalid(detail));
        let per_gpu = [
            ("cpus-per-gpu", resources.cpus_per_gpu.is_some()),
            (
                "mem-per-gpu",
                matches!(resources.memory, Some(Memory::PerGpu(_))),
            ),
            (
                "ntasks-per-gpu",
                resources.ranks_per_gpu.is_some() && resources.ranks.is_none(),
            ),
        ];
        if let Some((name, _)) = per_gpu
            .iter()
            .find(|(_, given)| *given && !resources.wants_gpus() && !self.is_step)
        {
            return refuse(format!("--{name} needs GPUs; add --gpus, or remove it"));
        }
        if let (Some(ranks), Some(each), false) = (
            resources.ranks,
            resources.ranks_per_gpu,
            resources.wants_gpus(),
        ) {
            resources.gpus = Some(crate::model::Gpus {
                count: ranks.div_ceil(each),
                kind: None,
            });
        }
        if resources.cpus_per_gpu.is_some() && resources.cpus_per_rank.is_some() {
            return refuse(
                "--cpus-per-gpu and --cpus-per-task are mutually exclusive; keep one".into(),
            );
        }
        let kinds = [
            &resources.gpus,
            &resources.gpus_per_node,
            &resources.gpus_per_rank,
        ]
        .map(|gpus| gpus.as_ref()?.kind.as_deref());
        if kinds
            .iter()
            .flatten()
            .any(|&kind| Some(kind) != resources.gpu_kind())
        {
            return refuse(
                "the GPU options name different types; a job takes GPUs of one type".into(),
            );
        }
        if let Some(node) = resources
            .nodelist
            .iter()
            .find(|node| resources.exclude.contains(node))
        {
            return refuse(format!(
                "{node} is in both --nodelist and --exclude; remove it from one"
            ));
        }
        if let (Some(ranks), Some(nodes)) = (resources.ranks, &mut resources.nodes) {
            if ranks < nodes.min {
                let ranks_text = units::counted(ranks, "task");
                self.notices.push(format!(
                    "{ranks_text} cannot fill {} nodes; using {ranks}",
                    nodes.min
                ));
            }
            nodes.min = nodes.min.min(ranks);
            nodes.max = nodes.max.min(ranks);
        }
        let least = resources.min_nodes();
        if let Some(nodes) = resources.nodes.filter(|nodes| nodes.max < least) {
            let most = nodes.max;
            return refuse(format!(
                "the other options need {least} nodes, but --nodes allows {most}; raise it or drop it"
            ));
        }
        if let Some(gpus) = resources.gpus.as_ref().filter(|gpus| gpus.count < least) {
            let count = gpus.count;
            return refuse(format!(
                "--gpus {count} is the total, and {least} nodes need one each; use --gpus-per-node"
            ));
        }
        Ok(())
    }
}

pub(super) fn check_count(options: usize) -> Result<(), Refusal> {
    let most = limits::OPTIONS;
    let too_many = || {
        Code::TooLarge.because(format!(
            "there are over {most} options; give each only once"
        ))
    };
    (options <= most).then_some(()).ok_or_else(too_many)
}
