#!/usr/bin/env python3
"""dask-jobqueue's SLURMCluster against whichever Slurm commands are first on PATH.

Scales to two worker jobs, computes on both, scales down to one, closes, and checks that the jobs
leave the queue. Dask listens on loopback only. Needs nodes n1..n3 and partition main.
"""
import logging
import os
import subprocess
from pathlib import Path

from acceptance import check, output_of, run, until
from dask_jobqueue import SLURMCluster
from distributed import Client

NAME = f"accept-dask-{os.getpid()}"


def queued() -> set[str]:
    listing = subprocess.run(["squeue", "-h", "-n", NAME, "-o", "%i"],
                             capture_output=True, text=True, check=True, timeout=20)
    return set(listing.stdout.split())


def allocation() -> list[str | None]:
    return [os.environ.get(f"SLURM_{key}") for key in ("JOB_ID", "CPUS_PER_TASK", "MEM_PER_NODE", "JOB_PARTITION")]


def scenario(work: Path) -> None:
    cluster = SLURMCluster(
        queue="main", job_name=NAME, cores=2, processes=1, memory="1GiB", walltime="00:05:00",
        log_directory=str(work / "logs"), local_directory=str(work), shared_temp_directory=str(work),
        death_timeout=30, worker_extra_args=["--host", "127.0.0.1", "--no-dashboard",
                                             "--dashboard-address", "127.0.0.1:0"],
        scheduler_options={"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"})
    with cluster, Client(cluster) as client:
        cluster.scale(jobs=2)
        client.wait_for_workers(2, timeout=60)
        seen = client.run(allocation)
        ids = {row[0] for row in seen.values()}
        check(len(ids) == 2 and ids == {job.job_id for job in cluster.workers.values()} == queued(),
              f"workers, sbatch and squeue disagree on the job ids: {ids}, {queued()}")
        check(all(row[1:] == ["2", "1024", "main"] for row in seen.values()), f"allocations were {seen}")
        halves = [client.submit(lambda first: sum(x * x for x in range(first, 1000, 2)), i, workers=[address])
                  for i, address in enumerate(seen)]
        total = client.submit(sum, halves).result(timeout=30)
        check(total == 332833500, f"the sum of squares came out as {total}")
        for job_id in ids:  # %J in a batch job's file name is the bare job id
            log = work / "logs" / f"{NAME}-{job_id}.err"
            check(log.exists() and "Start worker" in log.read_text(), f"no worker log in {log.name}")
        del halves
        cluster.scale(jobs=1)
        until(lambda: len(queued()) == 1, "scaling down to one job", 30)
        check(client.submit(pow, 2, 20).result(timeout=30) == 1048576, "the remaining worker did not compute")
    until(lambda: not queued(), "the jobs to leave the queue after close", 30)


def clean_up(_failed: bool) -> None:
    logging.disable()
    output_of("scancel", "--name", NAME)


if __name__ == "__main__":
    os._exit(run("dask-jobqueue", scenario, clean_up, 120))  # Dask's exit handlers would print after the verdict
