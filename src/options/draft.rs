//! A request while its options are being applied. Later settings override earlier ones, every error names the setting
//! at fault, and [`Draft::finish`] checks the options against each other.

use super::{
    command_options::CommandOptions,
    earlier_parts::{self, EarlierParts},
    environment::Export,
    getopt::Takes,
    given::{GivenOption, Origin},
    spec::{self, Effect, OptionSpec},
    values, when,
};
use crate::model::{
    Code, Distribution, Gpus, Memory, Refusal, Request, Time, limits, paths, units,
};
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
        self.long.contains("container-") && self.has_effect()
    }

    /// Its group in [`RIVALS`].
    pub fn rivalry(&self) -> Option<usize> {
        RIVALS.iter().position(|group| group.contains(&self.long))
    }
}

/// Ways of counting one thing. The command line may override the script's way, but one place must choose one.
const RIVALS: [&[&str]; 2] = [
    &["mem", "mem-per-cpu", "mem-per-gpu"],
    &["cpus-per-task", "cpus-per-gpu"],
];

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
    /// Those options that only a real Slurm acts on, each after the position of its notice.
    for_slurm: Vec<(usize, String)>,
    /// The same, once `finish` has found that the job may go to one.
    pub passed_on: Vec<String>,
    now: Time,
    /// Finding it takes a millisecond, and few submissions name a time of day.
    zone: fn() -> TimeZone,
    /// The last option of each group in [`RIVALS`].
    chosen: [Option<Setting>; 2],
    /// The names of `--nodelist` as they were given.
    node_order: Vec<String>,
    earlier_parts: EarlierParts,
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
            for_slurm: Vec::new(),
            passed_on: Vec::new(),
            now,
            zone,
            chosen: Default::default(),
            node_order: Vec::new(),
            earlier_parts: EarlierParts::default(),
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
                if !setting.option.long.starts_with("container") {
                    let value = Some(value).filter(|value| {
                        setting.option.takes != Takes::Nothing && !value.is_empty()
                    });
                    let value = value.map(|value| format!("={value}")).unwrap_or_default();
                    self.for_slurm.push((
                        self.notices.len(),
                        format!("--{}{value}", setting.option.long),
                    ));
                }
                self.notices.push(format!("{setting} has no effect: {why}"));
                Ok(())
            }
            Effect::Refused(why) => Err(why.to_string()),
        };
        let Err(why) = applied.and_then(|()| self.override_rivals(setting)) else {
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

    fn override_rivals(&mut self, setting: &Setting) -> Result<(), String> {
        if setting.option.long == earlier_parts::SEPARATOR {
            self.chosen = Default::default();
        }
        let Some(group) = setting.option.rivalry() else {
            return Ok(());
        };
        match setting.option.long {
            "cpus-per-task" => self.request.resources.cpus_per_gpu = None,
            "cpus-per-gpu" => self.request.resources.cpus_per_rank = None,
            _ => {}
        }
        let place = |setting: &Setting| std::mem::discriminant(&setting.origin);
        match self.chosen[group].replace(setting.clone()) {
            Some(other)
                if other.option.long != setting.option.long && place(&other) == place(setting) =>
            {
                Err(format!(
                    "this option and --{} are mutually exclusive; keep one",
                    other.option.long
                ))
            }
            _ => Ok(()),
        }
    }

    /// Takes the names of `--nodelist`, or of a file of nodes.
    pub fn set_nodes(&mut self, in_order: Vec<String>) {
        self.request.resources.nodelist = values::each_once(in_order.clone());
        self.request.resources.among.clear();
        self.node_order = in_order;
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
                "--no-requeue forbids running the job again, but --retries and --requeue-on-timeout ask for that; \
                 remove one of the options",
            ));
        }
        self.finish_resources().map_err(Refusal::invalid)?;
        if self.request.remote.is_some() || self.clusters.iter().any(|name| name != "all") {
            for (at, word) in std::mem::take(&mut self.for_slurm) {
                if let Some(notice) = self.notices.get_mut(at) {
                    *notice += "; it is passed on if the job goes to another cluster";
                }
                self.request
                    .remote
                    .get_or_insert_default()
                    .sbatch_args
                    .push(word.clone());
                self.passed_on.push(word);
            }
        }
        if !self.earlier_parts.is_empty() {
            self.begin_next_part().map_err(Refusal::invalid)?;
            std::mem::take(&mut self.earlier_parts).put_into(&mut self.request);
        }
        if self.request.resources.parts.is_empty() {
            return Ok(());
        }
        earlier_parts::check_whole(&self.request, self.is_sweep()).map_err(Refusal::invalid)
    }

    pub(super) fn begin_next_part(&mut self) -> Result<(), String> {
        self.finish_resources()?;
        if self.command.node_file.is_some() || self.command.exclude_file.is_some() {
            return Err("a part of a heterogeneous job cannot read its nodes from a file; list the nodes, such as n1,n2".into());
        }
        self.earlier_parts.add(&mut self.request)
    }

    fn finish_resources(&mut self) -> Result<(), String> {
        self.resolve_gpus()?;
        self.resolve_rank_nodes()?;
        self.resolve_nodes()
    }

    /// An arbitrary distribution gives each rank the node that stands at its place in the list.
    fn resolve_rank_nodes(&mut self) -> Result<(), String> {
        let mut order = std::mem::take(&mut self.node_order);
        if self.request.distribution != Some(Distribution::Arbitrary) || order.is_empty() {
            return Ok(());
        }
        let resources = &mut self.request.resources;
        let ranks = resources.ranks.map_or(order.len(), |ranks| ranks as usize);
        if ranks > order.len() {
            return Err(format!(
                "an arbitrary distribution needs a node for each of the {ranks} tasks, and the list has {}; add some",
                order.len()
            ));
        }
        order.truncate(ranks);
        resources.nodelist = values::each_once(order.clone());
        resources.nodes = None;
        let on = |node: &String| order.iter().filter(|name| *name == node).count() as u32;
        // A job has room on each node for the ranks of the fullest.
        (resources.ranks, resources.ranks_per_node) = match self.is_step {
            true => (Some(ranks as u32), None),
            false => (None, resources.nodelist.iter().map(on).max()),
        };
        self.request.rank_nodes = order;
        Ok(())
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
        let is_moot = !resources.wants_gpus() && !self.is_step;
        for (name, _) in per_gpu.iter().filter(|(_, given)| *given && is_moot) {
            match *name {
                "cpus-per-gpu" => resources.cpus_per_gpu = None,
                "mem-per-gpu" => resources.memory = None,
                _ => return Err(format!("--{name} needs GPUs; add --gpus, or remove it")),
            }
            self.notices
                .push(format!("--{name} has no effect: the job asks for no GPU"));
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
        let most = [resources.nodes.map(|nodes| nodes.max), resources.ranks]
            .into_iter()
            .flatten()
            .min();
        if most.is_some_and(|most| (most as usize) < resources.nodelist.len()) {
            resources.among = std::mem::take(&mut resources.nodelist);
        }
        if let (Some(ranks), Some(nodes), Some(each)) =
            (resources.ranks, resources.nodes, resources.ranks_per_node)
            && ranks.div_ceil(each) > nodes.max
        {
            resources.ranks_per_node = None;
            self.notices.push(format!(
                "--ntasks-per-node={each} has no effect: {ranks} tasks on {} need more tasks per node than that",
                units::counted(nodes.max, "node")
            ));
        }
        let least = resources.min_nodes();
        if let Some(nodes) = resources.nodes.filter(|nodes| nodes.max < least) {
            let most = nodes.max;
            return Err(format!(
                "the other options need {least} nodes, but --nodes allows {most}; raise --nodes or remove it"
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
