//! Opens what a step's input comes from and its output goes to: this command's own streams, or files. Ranks that name
//! the same file share one descriptor.

use super::{
    OutputDestination, RelayOptions,
    printer::{OutputWriter, OutputWriters},
    relay_options::InputSource,
};
use crate::{
    api::{JobView, StepDetail},
    model::{
        Refusal,
        output::{Names, RankNames},
    },
    sys::files::open_output,
};
use std::{
    collections::BTreeMap,
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
    sync::Arc,
};

/// What the names of files depend on.
pub struct FileNames<'a> {
    pub job: &'a JobView,
    pub folder: &'a str,
    pub append: bool,
}

impl FileNames<'_> {
    fn names(&self) -> Names<'_> {
        Names {
            parameters: Vec::new(),
            request: &self.job.request,
            user: &self.job.user,
            job: self.job.label.id,
            task: Some(self.job.id),
            index: self
                .job
                .label
                .indices
                .as_ref()
                .and_then(|indices| indices.only()),
            node: None,
        }
    }

    fn path(&self, pattern: &str, step: &StepDetail, position: usize, rank: u32) -> PathBuf {
        let names = Names {
            node: step.layout.get(position).map(|share| share.node.as_str()),
            ..self.names()
        };
        Path::new(self.folder).join(names.of_rank(
            pattern,
            RankNames {
                step: step.number,
                position,
                rank,
            },
        ))
    }
}

fn own(stream: BorrowedFd) -> Result<File, Refusal> {
    stream
        .try_clone_to_owned()
        .map(File::from)
        .map_err(|error| Refusal::invalid(format!("a standard stream is unusable: {error}")))
}

pub fn input(
    step: &StepDetail,
    relay: &RelayOptions,
    files: &FileNames,
) -> Result<Option<File>, Refusal> {
    Ok(match &relay.source {
        InputSource::Nothing => None,
        InputSource::Stdin => Some(own(io::stdin().as_fd())?),
        InputSource::File(pattern) => {
            let path = files.path(pattern, step, 0, 0);
            let failed = |error| {
                Refusal::invalid(format!(
                    "cannot read the input from {}: {error}",
                    path.display()
                ))
            };
            Some(File::open(&path).map_err(failed)?)
        }
    })
}

pub fn writers(
    step: &StepDetail,
    relay: &RelayOptions,
    files: &FileNames,
) -> Result<OutputWriters, Refusal> {
    let ranks = step
        .ranks
        .iter()
        .enumerate()
        .flat_map(|(position, ranks)| ranks.iter().map(move |&rank| (position, rank)));
    let count = ranks.clone().count();
    let width = count.saturating_sub(1).to_string().len();
    let whole_lines = count > 1 && !relay.unbuffered && !step.has_terminal;
    let standard = [
        Arc::new(own(io::stdout().as_fd())?),
        Arc::new(own(io::stderr().as_fd())?),
    ];
    let mut opened = BTreeMap::<PathBuf, Arc<File>>::new();
    let mut writers = OutputWriters::new();
    for ((position, rank), stream) in ranks.flat_map(|rank| [(rank, 0), (rank, 1)]) {
        let file = match &relay.destinations[stream] {
            OutputDestination::Own(only) if only.is_some_and(|only| only != rank) => continue,
            OutputDestination::Own(_) => standard[stream].clone(),
            OutputDestination::File(pattern) => {
                let path = files.path(pattern, step, position, rank);
                let failed = |error| {
                    Refusal::invalid(format!(
                        "cannot write the output to {}: {error}",
                        path.display()
                    ))
                };
                let append = files.append
                    || crate::model::output::is_shared_by_tasks(files.names().request, pattern);
                let file = opened
                    .get(&path)
                    .cloned()
                    .map_or_else(|| open_output(&path, append).map(Arc::new), Ok);
                let file = file.map_err(failed)?;
                opened.entry(path).or_insert(file).clone()
            }
        };
        let label = relay.label.then(|| format!("{rank:width$}: "));
        writers.insert(
            (rank, stream == 1),
            OutputWriter::new(file, label, whole_lines),
        );
    }
    Ok(writers)
}
