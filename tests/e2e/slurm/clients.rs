//! Programs that were written for Slurm, unchanged.

use super::reference::{Reference, in_tests};
use crate::lab::assert_has;

fn accepts(client: &str, program: &str, port: u16) {
    let clients = in_tests("clients");
    let interpreter = if program.ends_with(".py") {
        clients.join("venv/bin/python")
    } else {
        "bash".into()
    };
    let line = format!(
        "'{}' '{}'",
        interpreter.display(),
        clients.join(program).display()
    );
    assert_has(
        Reference::up("labq", port).shell(&line).ok(),
        &format!("PASS {client} ("),
    );
}

#[test]
#[ignore = "needs root, and the clients that .ci/install fetches"]
fn dask_jobqueue_scales_up_computes_and_scales_down() {
    accepts("dask-jobqueue", "accept_dask_jobqueue.py", 17280);
}

#[test]
#[ignore = "needs root, and the clients that .ci/install fetches"]
fn submitit_runs_arrays_and_ranks_and_resumes_from_a_checkpoint() {
    accepts("submitit", "accept_submitit.py", 17290);
}

#[test]
#[ignore = "needs root, and the clients that .ci/install fetches"]
fn snakemake_runs_a_pipeline_reports_a_failure_and_cancels() {
    accepts("snakemake", "accept_snakemake.py", 17300);
}

#[test]
#[ignore = "needs root, and the clients that .ci/install fetches"]
fn torchx_runs_two_replicas_and_reads_their_state_and_logs() {
    accepts("torchx", "accept_torchx.py", 17330);
}

#[test]
#[ignore = "needs root and Open MPI"]
fn open_mpi_starts_its_ranks_under_sbatch_and_salloc() {
    accepts("openmpi", "accept_openmpi.sh", 17310);
}

#[test]
#[ignore = "needs root and MPICH"]
fn mpich_starts_its_ranks_through_mpiexec_and_through_srun() {
    accepts("mpich", "accept_mpich.sh", 17320);
}
