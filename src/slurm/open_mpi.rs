//! Notices a program of Open MPI that srun is about to start. It would need a PMIx server, and without one each task runs
//! alone as rank 0, and succeeds.

use crate::{launcher::CommandLine, model::StepRequest};
use std::{env, fs::File, io::Read, path::PathBuf};

/// Open MPI's libraries have had these numbers since its release 3. MPICH's have 12.
const LIBRARIES: [&str; 3] = ["libmpi.so.40", "libmpi_mpifh.so.40", "libmpi_cxx.so.40"];
/// The names of the libraries that a program needs stand near its start.
const SEARCHED_BYTES: u64 = 4 << 20;
/// The program may follow a wrapper such as `env` or `time`.
const WORDS_SEARCHED: usize = 4;

fn uses_open_mpi(word: &str) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let candidates = env::split_paths(&path).chain([PathBuf::new()]);
    let file = candidates
        .map(|folder| folder.join(word))
        .find(|file| file.is_file());
    let mut start = Vec::new();
    let read = file.and_then(|file| {
        File::open(file)
            .ok()?
            .take(SEARCHED_BYTES)
            .read_to_end(&mut start)
            .ok()
    });
    let mut names = start.split(|&byte| byte == 0);
    read.is_some()
        && start.starts_with(b"\x7fELF")
        && names.any(|name| LIBRARIES.iter().any(|known| name == known.as_bytes()))
}

pub fn notice(line: &CommandLine, step: &StepRequest) -> Option<String> {
    let asked = &line.draft.request.resources;
    let is_one_rank = match (step.resources.total_ranks(), &line.job) {
        (Some(ranks), _) => ranks == 1,
        (None, None) => asked.is_for_one_rank(),
        (None, Some(_)) => {
            asked.is_for_one_rank()
                && env::var("SLURM_TASKS_PER_NODE").is_ok_and(|ranks| ranks == "1")
        }
    };
    if step.launcher || (is_one_rank && step.further.is_empty()) {
        return None;
    }
    let program = step
        .command
        .iter()
        .take(WORDS_SEARCHED)
        .find(|word| uses_open_mpi(word))?;
    Some(format!(
        "{program} uses Open MPI, whose ranks cannot find each other under srun here, so each would run alone as rank 0; \
         start it with `mpirun {program}` inside sbatch or salloc"
    ))
}
