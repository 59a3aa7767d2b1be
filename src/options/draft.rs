//! A request while its options are being applied. Later settings override earlier ones, every error names the setting
//! at fault, and [`Draft::finish`] checks the options against each other.

use super::{
    command_options::CommandOptions,
    environment::Export,
    given::{GivenOption, Origin},
    spec::{self, Effect, OptionSpec},
    values, when,
};
use crate::model::{Code, Gpus, Memory, Refusal, Request, Time, limits, paths, units};
use jiff::tz::TimeZone;

/// Reads an option's value into the draft, or says what is wrong with the value.
pub type Setter = fn(&mut Draft, &str) -> Result<(), String>;

pub type JobOption = OptionSpec<Setter>;

/// A job option with its value, and where it was written.
pub type Setting = GivenOption<Setter>;

/// Declares a job option. With an empty placeholder it takes no value.
pub(super) const fn option(
    long: &'static str,
    placeholder: &'static str,
    help: &'static str,
    effect: Effect<Setter>,
) -> JobOption {
    spec::declare(long, placeholder, help, effect)
}

/// A [`Setter`] that stores what `$read` makes of the value in one field of the draft.
macro_rules! set {
    ($($field:ident).+ = $read:expr) => {
        |draft, text| {
            let read: fn(&str) -> Result<_, String> = $read;
            draft.$($field).+ = read(text)?;
            Ok(())
        }
    };
}
pub(super) use set;

impl JobOption {
    pub fn is_about_containers(&self) -> bool {
        self.long.contains("container-")
    }

    pub fn sets_memory(&self) -> bool {
        matches!(self.long, "mem" | "mem-per-cpu" | "mem-per-gpu")
    }
}

/// A request in the making. Later settings override earlier ones.
pub struct Draft {
    pub request: Request,
    pub command: CommandOptions,
    pub export: Export,
    /// A command to run in place of a script.
    pub wrap: Option<String>,
    pub test_only: bool,
    pub(super) has_grid: bool,
    /// From `--throttle`, which overrides the `%` of `--array` wherever it stands.
    pub(super) throttle: Option<Option<u32>>,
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
            has_grid: false,
            throttle: None,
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
        for setting in settings {
            self.apply(setting)?;
        }
        Ok(())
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
        let Err(why) = applied.and_then(|()| self.check_one_memory_option(setting)) else {
            return Ok(());
        };
        if value.contains('$') && matches!(setting.origin, Origin::Line(_)) {
            return Err(Refusal::invalid(format!(
                "{setting}: {value:?}: variables are not expanded in #SBATCH lines; write the value, or pass the \
                 option to the command"
            )));
        }
        Err(Refusal::invalid(format!("{setting}: {why}")))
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

    pub fn is_sweep(&self) -> bool {
        self.has_grid || self.command.table_file.is_some()
    }

    pub(super) fn parse_time(&self, text: &str) -> Result<Time, String> {
        let now = self.now.in_zone(&(self.zone)());
        when::parse(text, &now, when::Looking::Ahead)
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
            // A % in a variable's value must not be read as a pattern.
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

    /// Checks what only the options together can get wrong, and adjusts what Slurm adjusts with a warning.
    pub fn finish(&mut self) -> Result<(), Refusal> {
        let request = &mut self.request;
        request.throttle = self.throttle.unwrap_or(request.throttle);
        if request.no_requeue && request.retries + request.timeout_requeues > 0 {
            return Err(Refusal::invalid(
                "--no-requeue forbids what --retries and --requeue-on-timeout ask for; keep one",
            ));
        }
        self.resolve_gpus().map_err(Refusal::invalid)?;
        self.resolve_nodes().map_err(Refusal::invalid)
    }

    fn resolve_gpus(&mut self) -> Result<(), String> {
        let resources = &mut self.request.resources;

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
            return Err(format!("--{name} needs GPUs; add --gpus, or remove it"));
        }
        if let Some(ranks) = resources.ranks
            && let Some(each) = resources.ranks_per_gpu
            && !resources.wants_gpus()
        {
            resources.gpus = Some(Gpus {
                count: ranks.div_ceil(each),
                kind: None,
            });
        }
        if resources.cpus_per_gpu.is_some() && resources.cpus_per_rank.is_some() {
            return Err(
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
            return Err(
                "the GPU options name different types; a job takes GPUs of one type".into(),
            );
        }
        Ok(())
    }

    fn resolve_nodes(&mut self) -> Result<(), String> {
        let resources = &mut self.request.resources;
        if let Some(node) = resources
            .nodelist
            .iter()
            .find(|node| resources.exclude.contains(node))
        {
            return Err(format!(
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
            return Err(format!(
                "the other options need {least} nodes, but --nodes allows {most}; raise it or drop it"
            ));
        }
        if let Some(gpus) = resources.gpus.as_ref().filter(|gpus| gpus.count < least) {
            let count = gpus.count;
            return Err(format!(
                "--gpus {count} is the total, and {least} nodes need one each; use --gpus-per-node"
            ));
        }
        Ok(())
    }
}

pub(super) fn check_count(options: usize) -> Result<(), Refusal> {
    if options > limits::OPTIONS {
        return Err(Code::TooLarge.because(format!(
            "there are over {} options; give each only once",
            limits::OPTIONS
        )));
    }
    Ok(())
}
