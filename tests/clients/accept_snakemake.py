#!/usr/bin/env python3
"""Snakemake's Slurm executor against whichever Slurm commands are first on PATH.

Three workflows run side by side: a scatter/gather with a GPU rule and an efficiency report (polled
with sacct), a failing rule (polled with squeue), and one that is interrupted and must cancel its job.
Needs nodes n1..n3, partitions main and gpu, and one GPU.
"""
import csv
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from acceptance import check, output_of, run, until

PIPELINE = r'''
rule merge:
    localrule: True
    input: "gc/a.txt", "gc/b.txt", "gpu.txt"
    output: "merged.txt"
    shell: "cat {input} > {output}"

rule gc:
    input: "{sample}.seq"
    output: "gc/{sample}.txt"
    threads: 2
    shell: "echo $(tr -cd GC < {input} | wc -c) cpus=$SLURM_CPUS_PER_TASK step=$SLURM_STEP_ID > {output}"

rule train:
    output: "gpu.txt"
    resources: gpu=1, slurm_partition="gpu"
    shell: "echo gpus=$(echo $CUDA_VISIBLE_DEVICES | tr , ' ' | wc -w) > {output}"
'''
BROKEN = 'rule broken:\n    output: "never"\n    shell: "echo bad-$((6 * 7)) >&2; exit 3"\n'
ENDLESS = 'rule endless:\n    output: "never"\n    shell: "touch started; sleep 300"\n'

runs = {}


def log(folder: Path) -> str:
    return (folder / "snakemake.out").read_text()


def job_ids(folder: Path) -> list[str]:
    return re.findall(r"SLURM jobid (\d+)", log(folder))


def environment(work: Path) -> dict[str, str]:
    env = {**os.environ, "XDG_CACHE_HOME": str(work / "cache")}
    if "SLURM_CONF" in env:
        # The plugin drops SLURM_CONF before its inner srun, so a cluster whose configuration is not in
        # the default place would be lost. Put back that variable, and no other.
        wrapper = work / "bin" / "srun"
        wrapper.parent.mkdir()
        wrapper.write_text(f"#!/bin/sh\nexport SLURM_CONF={shlex.quote(env['SLURM_CONF'])}\n"
                           f"exec {shlex.quote(shutil.which('srun'))} \"$@\"\n")
        wrapper.chmod(0o755)
        env["PATH"] = f"{wrapper.parent}:{env['PATH']}"
    return env


def scenario(work: Path) -> None:
    check(shutil.which("srun"), "no srun on PATH")
    env = environment(work)

    def start(name: str, snakefile: str, *options: str) -> Path:
        folder = work / name
        folder.mkdir(exist_ok=True)
        (folder / "Snakefile").write_text(snakefile)
        with open(folder / "snakemake.out", "w") as out:
            runs[folder] = subprocess.Popen(
                [sys.executable, "-m", "snakemake", "--executor", "slurm", "--jobs", "4", "--scheduler", "greedy",
                 "--slurm-init-seconds-before-status-checks", "6", *options,
                 "--default-resources", "mem_mb=600", "runtime=5"],
                cwd=folder, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=out)
        return folder

    (work / "pipeline").mkdir()
    (work / "pipeline" / "a.seq").write_text("GATTACA" * 100)
    (work / "pipeline" / "b.seq").write_text("GGCCAT" * 100)
    pipeline = start("pipeline", PIPELINE, "--slurm-efficiency-report", "--slurm-efficiency-report-path", "report")
    broken = start("broken", BROKEN, "--slurm-status-command", "squeue", "--slurm-pass-command-as-script")
    endless = start("endless", ENDLESS)

    until(lambda: (endless / "started").exists() or runs[endless].poll() is not None, "the endless job to start")
    check((endless / "started").exists(), "the endless workflow ended before its job started")
    runs[endless].send_signal(signal.SIGINT)

    check(runs[pipeline].wait() == 0, "the pipeline failed")
    merged = (pipeline / "merged.txt").read_text().splitlines()
    check(merged == ["200 cpus=2 step=0", "400 cpus=2 step=0", "gpus=1"], f"the pipeline computed {merged}")
    reports = list((pipeline / "report").glob("*.csv"))
    check(len(reports) == 1, "no efficiency report")
    rules = sorted(row.get("RuleName", "") for row in csv.DictReader(reports[0].read_text().splitlines()))
    check(rules == ["rule_gc_wildcards_a", "rule_gc_wildcards_b", "rule_train"],
          f"the efficiency report has the rules {rules}")

    # After a failure or an interrupt Snakemake sleeps out its polling interval, so these exits are not awaited.
    until(lambda: "status is: 'FAILED'" in log(broken), "the failing rule to be reported as FAILED")
    check(any("bad-42" in path.read_text() for path in broken.glob(".snakemake/slurm_logs/**/*.log")),
          "the failing rule's message is not in its job log")

    until(lambda: output_of("sacct", "-nXP", "-o", "State", "-j", job_ids(endless)[0]).startswith("CANCELLED"),
          "the interrupted workflow's job to be CANCELLED", 15)


def clean_up(failed: bool) -> None:
    for folder, process in runs.items():
        process.kill()
        process.wait()
        if job_ids(folder):
            output_of("scancel", *job_ids(folder))
        if failed:
            print(f"--- {folder.name}", *log(folder).splitlines()[-25:], sep="\n")


if __name__ == "__main__":
    sys.exit(run("snakemake", scenario, clean_up, 180))
