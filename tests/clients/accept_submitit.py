#!/usr/bin/env python3
"""submitit against whichever Slurm commands are first on PATH.

Covers one job, map_array, a 2-node job, a Python exception, a hard crash, cancelling, and
time-limit warning -> checkpoint -> requeue -> resume. Needs nodes n1..n3 and partition main.
"""
import os
import sys
import time
from pathlib import Path

import submitit
from acceptance import check, output_of, run, until

submitted = []


def state(job: submitit.Job) -> str:
    return job.get_info(mode="force").get("State", "")


def add(a: int, b: int) -> tuple:
    print("adding", a, b)
    return a + b, os.environ["SLURM_CPUS_PER_TASK"], len(os.environ["CUDA_VISIBLE_DEVICES"].split(","))


def cube(x: int) -> tuple:
    return x**3, submitit.JobEnvironment().job_id


def placement() -> tuple:
    env = submitit.JobEnvironment()
    print("I am rank", env.global_rank)
    return env.global_rank, env.local_rank, env.node, env.num_tasks, env.hostnames, os.environ["SLURMD_NODENAME"]


def raise_error() -> None:
    raise ValueError("loss is NaN")


def run_until_cancelled(marker: str) -> None:
    Path(marker).touch()
    time.sleep(300)


class Trainer(submitit.helpers.Checkpointable):
    """The first attempt does half of a sum and waits for the warning; the second finishes it."""

    def __init__(self) -> None:
        self.partial = None

    def __call__(self) -> tuple:
        if self.partial is None:
            self.partial = sum(range(500))
            print("first attempt")
            time.sleep(300)
        print("second attempt")
        return self.partial + sum(range(500, 1000)), os.environ.get("SLURM_RESTART_COUNT"), os.environ["SLURM_JOB_ID"]


def scenario(work: Path) -> None:
    def executor(**options: object) -> submitit.AutoExecutor:
        made = submitit.AutoExecutor(folder=work / "logs" / "%j", cluster="slurm")
        made.update_parameters(**{"timeout_min": 3, "mem_gb": 0.5, "slurm_partition": "main",
                                  "slurm_signal_delay_s": 10, "name": "accept submitit", **options})
        return made

    def track(job: submitit.Job) -> submitit.Job:
        submitted.append(job.job_id)
        return job

    # The warning is due 35 s into the job; Slurm sends it up to 30 s sooner.
    trainer = track(executor(timeout_min=1, slurm_signal_delay_s=25).submit(Trainer()))
    single = track(executor(cpus_per_task=2, gpus_per_node=1, mem_gb=1).submit(add, 40, 2))
    array = [track(job) for job in executor(slurm_array_parallelism=2).map_array(cube, range(4))]
    multi = track(executor(nodes=2, tasks_per_node=2).submit(placement))
    raising = track(executor().submit(raise_error))
    crashing = track(executor().submit(os._exit, 3))
    running = track(executor().submit(run_until_cancelled, str(work / "started")))
    waiting = [track(job) for job in
               executor(slurm_additional_parameters={"begin": "now+3600"}).map_array(cube, range(3))]

    until(lambda: all(state(job) == "PENDING" for job in waiting), "sacct to show the waiting array")
    for job in waiting:
        job.cancel()
    until((work / "started").exists, "the job to cancel to start")
    running.cancel()

    check(single.result() == (42, "2", 1), f"single job gave {single.result()}")
    check("adding 40 2" in single.stdout(), "single job's stdout is missing")
    got = [job.result() for job in array]
    check(got == [(i**3, job.job_id) for i, job in enumerate(array)], f"array gave {got}")
    got = multi.results()
    hosts = got[0][4]
    check(len(set(hosts)) == 2 and got == [(r, r % 2, r // 2, 4, hosts, hosts[r // 2]) for r in range(4)],
          f"2-node job gave {got}")
    for rank in range(4):
        check(f"I am rank {rank}" in multi.task(rank).stdout(), f"rank {rank} has no log of its own")
    check("loss is NaN" in str(raising.exception()), "the job's exception did not come back")
    for job, expected in [(single, "COMPLETED"), (multi, "COMPLETED"), (array[3], "COMPLETED"),
                          (raising, "FAILED"), (crashing, "FAILED"), (running, "CANCELLED")]:
        until(lambda job=job, expected=expected: state(job).startswith(expected),
              f"job {job.job_id} to be {expected}", 30)
    check(crashing.done() and running.done(), "done() is false for an ended job")
    until(lambda: not output_of("squeue", "-h", "-j", waiting[0].job_id.split("_")[0], "-o", "%i"),
          "the cancelled array to leave the queue", 15)

    def resumed() -> bool:
        # Slurm parks a requeued job for two minutes. Only if that happens, end the wait by hand.
        if output_of("squeue", "-h", "-j", trainer.job_id, "-o", "%T %r") == "PENDING BeginTime":
            output_of("scontrol", "update", f"JobId={trainer.job_id}", "StartTime=now")
        # done() is what users poll: it must stay false from submission to the final result.
        return trainer.done(force_check=True)

    until(resumed, "checkpoint, requeue and resume", 90)
    check(trainer.paths.result_pickle.exists(), f"the requeued job looked finished too soon: {state(trainer)}")
    check(trainer.result() == (499500, "1", trainer.job_id), f"resumed job gave {trainer.result()}")
    check("first attempt" in trainer.stdout() and "second attempt" in trainer.stdout(), "requeue lost part of the log")


def clean_up(_failed: bool) -> None:
    if submitted:
        output_of("scancel", *{job_id.split("_")[0] for job_id in submitted})


if __name__ == "__main__":
    sys.exit(run("submitit", scenario, clean_up, 150))
