#!/usr/bin/env bash
# Open MPI's mpirun inside a 2-node allocation, against whichever Slurm commands are first on PATH.
# Checks rank placement and an all-reduce under sbatch and salloc, and that MPI_Abort fails the job.
# Needs nodes n1..n3, partition main, and mpicc.openmpi (Debian: openmpi-bin, libopenmpi-dev).
# shellcheck source=tests/clients/mpi.sh
. "$(dirname "$0")/mpi.sh" openmpi

# Loopback only, no ssh, and gentle on a machine with fewer cores than ranks.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_plm=slurm OMPI_MCA_pml=ob1 \
  OMPI_MCA_btl=self,tcp OMPI_MCA_btl_tcp_if_include=lo OMPI_MCA_oob_tcp_if_include=lo \
  OMPI_MCA_if_base_do_not_resolve=1 OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_hwloc_base_binding_policy=none
export OMPI_MCA_orte_tmpdir_base=$work

batch even.log "mpirun.openmpi ./ranks" -N 2 --ntasks-per-node=2 -w n1,n2 || fail "the 2x2 job failed"
expect even.log n1 n1 n2 n2

# With 3 tasks, SLURM_TASKS_PER_NODE has to say how the odd one was placed.
batch uneven.log "mpirun.openmpi ./ranks" -N 2 -n 3 -w n2,n3 || fail "the 3-task job failed"
expect uneven.log n2 n2 n3

timeout 60 salloc -J "$name" -p main -t 2 -N 2 --ntasks-per-node=2 -w n1,n3 mpirun.openmpi ./ranks \
  >salloc.log 2>&1 </dev/null || fail "mpirun under salloc failed"
expect salloc.log n1 n1 n3 n3

batch direct.log "srun ./ranks" -n 2 -w n1
grep -q 'uses Open MPI.*mpirun ./ranks' direct.log || fail "srun did not say to use mpirun"

batch abort.log "mpirun.openmpi ./ranks abort" -N 2 --ntasks-per-node=2
status=$?
((status == 7)) || fail "MPI_Abort(7) ended the job with status $status"
pass
