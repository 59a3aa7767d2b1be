"""torchx's Slurm scheduler runs a job of two replicas, and reads its state and its logs."""
import sys
from pathlib import Path

from acceptance import check, output_of, run, until
from torchx import specs
from torchx.runner import get_runner
from torchx.schedulers.api import Stream

SCRIPT = 'echo "replica $0 of job $1 meets at ${!2}"; until [ -e go ]; do sleep 0.2; done'


def scenario(work: Path) -> None:
    macros = specs.macros
    role = specs.Role(
        name="worker",
        image=str(work),
        entrypoint="bash",
        args=["-c", SCRIPT, macros.replica_id, macros.app_id, macros.rank0_env],
        num_replicas=2,
        resource=specs.Resource(cpu=2, gpu=1, memMB=500),
    )
    with get_runner() as runner:
        handle = runner.run(specs.AppDef("accept", roles=[role]), "slurm", cfg={"time": "5"})

        def is_in(state: specs.AppState) -> bool:
            status = runner.status(handle)
            return status is not None and status.state == state

        until(lambda: is_in(specs.AppState.RUNNING), "the job to run")
        described = runner.describe(handle)
        check(described is not None and described.roles[0].num_replicas == 2, f"it sees two replicas: {described}")
        job = handle.rsplit("/", 1)[1]
        node = output_of("squeue", "-h", "-j", f"{job}+0", "-o", "%N")
        (work / "go").touch()
        until(lambda: is_in(specs.AppState.SUCCEEDED), "the job to succeed")
        for replica in (0, 1):
            log = "".join(runner.log_lines(handle, "worker", replica, streams=Stream.STDOUT))
            check(log.strip() == f"replica {replica} of job {job} meets at {node}", f"replica {replica} wrote {log!r}")


def clean_up(_has_failed: bool) -> None:
    output_of("scancel", "--name", "worker-0")


sys.exit(run("torchx", scenario, clean_up, seconds=120))
