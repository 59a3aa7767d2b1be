//! `srun A : B`: one step in which the ranks of each part run a command of their own.

use super::{CommandLine, OutputDestination, StepLaunch};
use crate::{
    api::NewJob,
    model::{Refusal, StepRequest},
    options::{Launcher, Origin, Setting, parts},
};

/// The options that a later command takes from the one before it, unless it has its own.
const PASSED_ON: [&str; 9] = [
    "jobid",
    "chdir",
    "export",
    "input",
    "output",
    "error",
    "job-name",
    "open-mode",
    "propagate",
];

/// srun's command line, in one piece for each command. There is at least one.
pub struct Commands(Vec<CommandLine>);

impl Commands {
    pub fn read(words: &[String]) -> Result<Commands, Refusal> {
        let pieces = words.split(|word| word == ":").take(parts::MAX_PARTS + 1);
        let pieces = pieces.map(|words| {
            Launcher::Srun
                .read_arguments(words)
                .map_err(Refusal::invalid)
        });
        let mut pieces = pieces.collect::<Result<Vec<_>, _>>()?;
        // A piece without a command runs that of the next.
        for at in (1..pieces.len()).rev() {
            if pieces[at - 1].1.is_empty() {
                pieces[at - 1].1 = pieces[at].1.clone();
            }
        }
        let mut lines = Vec::new();
        let mut passed_on: Vec<Setting> = Vec::new();
        for (own, command) in pieces {
            let settings = [passed_on, own].concat();
            passed_on = settings
                .iter()
                .filter(|setting| PASSED_ON.contains(&setting.option.long))
                .cloned()
                .collect();
            lines.push(CommandLine::new(Launcher::Srun, settings, command, true)?);
        }
        Ok(Commands(lines))
    }

    /// Its options on output and signals hold for the whole step.
    pub fn first(&self) -> &CommandLine {
        &self.0[0]
    }

    pub fn notices(&self) -> impl Iterator<Item = &String> {
        self.0.iter().flat_map(|line| &line.draft.notices)
    }

    /// With several commands, it is a heterogeneous job.
    pub fn new_job(&self, name: &str) -> Result<NewJob, Refusal> {
        let [first, further @ ..] = &self.0[..] else {
            return Err(Refusal::invalid("there is no command"));
        };
        if further.is_empty() {
            return first.new_job(name, true);
        }
        let mut settings = first.settings.clone();
        for line in further {
            settings.extend(parts::separator(&Origin::Argument));
            settings.extend(line.settings.iter().cloned());
        }
        CommandLine::new(Launcher::Srun, settings, first.command.clone(), false)?
            .new_job(name, true)
    }

    pub fn launch(&mut self) -> Result<StepLaunch, Refusal> {
        let mut launches = Vec::new();
        let mut requests: Vec<StepRequest> = Vec::new();
        let has_several = self.0.len() > 1;
        for line in &mut self.0 {
            let mut launch = line.launch()?;
            if has_several {
                open_files_on_nodes(&mut launch);
            }
            let parts = &line.draft.command.launch.job_parts;
            requests.push(launch.request.clone());
            requests.extend(parts.iter().skip(1).map(|&part| StepRequest {
                job_part: Some(part),
                ..launch.request.clone()
            }));
            launches.push(launch);
        }
        let mut launch = launches.swap_remove(0);
        launch.request.further = requests.split_off(1);
        for further in &mut launch.request.further {
            further.ends_job = false;
        }
        Ok(launch)
    }
}

/// srun has one stream from the whole step, so it cannot write a file for each command.
fn open_files_on_nodes(launch: &mut StepLaunch) {
    let files = [&mut launch.request.output, &mut launch.request.error];
    for (destination, file) in launch.relay.destinations.iter_mut().zip(files) {
        if let OutputDestination::File(pattern) = destination {
            *file = Some(std::mem::take(pattern));
            *destination = OutputDestination::Own(None);
        }
    }
}
