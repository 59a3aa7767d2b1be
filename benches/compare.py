#!/usr/bin/env python3
"""Times labq, Slurm as it comes, Slurm tuned, HyperQueue, and no scheduler at all, side by side. Run it as root.

Each scheduler has three nodes of 8 CPUs on this machine, and runs the same script.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCRIPT = '#!/bin/sh\necho "${SLURM_ARRAY_TASK_ID:-$1} $(date +%s.%N)" >>stamps\n'
SLOTS = 24
SCHEDULERS = {"labq": ("labq", {}), "Slurm": ("slurm", {}), "Slurm, tuned": ("slurm", {"TUNED": "1"})}
FLOOR = "No scheduler"
HYPERQUEUE = "HyperQueue"
START = "Submit to start, ms"
RATE = "Tiny array tasks a second"
RATE_WITH_LOGS = "The same with a log file for each task"
Figures = dict[str, float]


def wait_until(condition: Callable[[], bool], pause: float) -> None:
    deadline = time.monotonic() + 900
    while not condition():
        if time.monotonic() > deadline:
            raise SystemExit("gave up waiting for the jobs")
        time.sleep(pause)


@dataclass
class Bench:
    """A folder with the script, and the environment in which commands reach one scheduler."""

    folder: Path
    env: dict[str, str]

    def run(self, *words: str, given: str = "") -> str:
        program = shutil.which(words[0], path=self.env["PATH"]) or words[0]
        return subprocess.run(
            [program, *words[1:]],
            cwd=self.folder,
            env=self.env,
            input=given,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout

    def milliseconds(self, *words: str) -> float:
        began = time.perf_counter()
        self.run(*words)
        return (time.perf_counter() - began) * 1000

    def sbatch(self, *options: str) -> float:
        return self.milliseconds("sbatch", "--mem=100M", "-o", "/dev/null", *options, "job", "1")

    def curl(self, tasks: int) -> None:
        """The job brings no environment, so it gets that of a login."""
        socket = self.env["LABQ_URL"].removeprefix("unix:")
        url = f"http://labq/api/v1/jobs?mem=100M&output=/dev/null&array=1-{tasks}&chdir={self.folder}"
        self.run("curl", "--silent", "--fail", "--unix-socket", socket, "--data-binary", "@job", url)

    def drain(self) -> None:
        wait_until(lambda: not self.run("squeue", "-h"), 0.05)

    def cancel_all(self) -> None:
        self.run("scancel", "--name", "job")
        self.drain()

    def seconds_for(self, tasks: int, submit: Callable[[], object], drain: Callable[[], object]) -> float:
        """From the call until the last task wrote its stamp. Each must have run exactly once."""
        stamps = self.folder / "stamps"
        stamps.write_text("")
        began = time.time()
        submit()
        wait_until(lambda: stamps.read_text().count("\n") >= tasks, 0.05)
        drain()
        rows = [line.split() for line in stamps.read_text().splitlines()]
        if sorted(int(number) for number, _ in rows) != list(range(1, tasks + 1)):
            raise SystemExit("a task did not run exactly once")
        return max(float(stamp) for _, stamp in rows) - began

    def start_ms(self, samples: int, pause: float, submit: Callable[[], object], drain: Callable[[], object]) -> float:
        def sample() -> float:
            # Too long for labq to reuse a supervisor, and random so as not to lock on to a periodic scheduler.
            time.sleep(random.uniform(0.3, pause))
            return self.seconds_for(1, submit, drain) * 1000

        return median(samples, sample)

    def rate(self, rounds: int, tasks: int, submit: Callable[[], object], drain: Callable[[], object]) -> float:
        return median(rounds, lambda: tasks / self.seconds_for(tasks, submit, drain))

    def daemons(self) -> list[Path]:
        """With their children, such as the spare supervisor of a labq worker."""
        pids = [file.read_text().strip() for file in self.folder.glob("*.pid")]
        children = subprocess.run(["pgrep", "-P", ",".join(pids)], stdout=subprocess.PIPE, text=True, check=False)
        return [Path("/proc", pid) for pid in pids + children.stdout.split()]


def kib(process: Path, file: str, *keys: str) -> int:
    lines = (process / file).read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.split(":")[0] in keys)


def cpu_seconds(process: Path) -> float:
    return sum(int((task / "schedstat").read_text().split()[0]) for task in (process / "task").iterdir()) / 1e9


@contextmanager
def folder_with_script() -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="bench") as text:
        folder = Path(text)
        folder.chmod(0o755)
        (folder / "job").write_text(SCRIPT)
        (folder / "job").chmod(0o755)
        yield Bench(folder, dict(os.environ))


@contextmanager
def started(name: str, labq: Path, folder: Path) -> Iterator[Bench]:
    kind, settings = SCHEDULERS[name]
    tool, env = str(ROOT / f"tests/tools/{kind}-reference"), {**os.environ, **settings, "LABQ": str(labq)}
    try:
        subprocess.run([tool, "up", folder], env=env, stdout=subprocess.DEVNULL, check=True)
        listed = Bench(folder, env).run("bash", "-c", ". ./env && env -0")
        yield Bench(folder, dict(pair.split("=", 1) for pair in listed.split("\0") if pair))
    finally:
        subprocess.run([tool, "down", folder], env=env, stdout=subprocess.DEVNULL, check=False)


def median(count: int, sample: Callable[[], float]) -> float:
    return statistics.median(sample() for _ in range(count))


def at_rest(bench: Bench, seconds: float) -> Figures:
    before = sum(map(cpu_seconds, bench.daemons()))
    time.sleep(seconds)
    return {
        "Idle CPU, % of a core": (sum(map(cpu_seconds, bench.daemons())) - before) / seconds * 100,
        "Idle RSS of all daemons, MiB": sum(kib(daemon, "status", "VmRSS") for daemon in bench.daemons()) / 1024,
        "The same with shared pages counted once (PSS), MiB": (
            sum(kib(daemon, "smaps_rollup", "Pss") for daemon in bench.daemons()) / 1024
        ),
    }


def supervisor_kib(bench: Bench) -> float:
    """What the script's parent has to itself and has written to."""
    bench.run("sbatch", "-J", "job", "--mem=100M", "-o", "/dev/null", "--wrap", "echo $PPID >parent; exec sleep 100")
    parent = bench.folder / "parent"
    wait_until(lambda: parent.exists() and parent.read_text().endswith("\n"), 0.05)
    size = kib(Path("/proc", parent.read_text().strip()), "smaps_rollup", "Private_Dirty")
    bench.cancel_all()
    return size


def nothing() -> None:
    pass


def measure_floor(bench: Bench, sizes: argparse.Namespace) -> Figures:
    numbers = " ".join(map(str, range(1, sizes.tasks + 1)))
    array = partial(bench.run, "xargs", f"-P{SLOTS}", "-n1", "./job", given=numbers)
    return {
        START: bench.start_ms(sizes.samples, 0.35, partial(bench.run, "./job", "1"), nothing),
        RATE: bench.rate(sizes.rounds, sizes.tasks, array, nothing),
    }


def measure_hyperqueue(bench: Bench, sizes: argparse.Namespace) -> Figures:
    """Its Python package has no command. The server, the workers and the client are threads of this process."""
    os.environ["TQDM_DISABLE"] = "1"
    import hyperqueue.cluster  # noqa: PLC0415 - only this column needs the package

    with hyperqueue.cluster.LocalCluster(str(bench.folder)) as cluster:
        for _ in range(3):
            cluster.start_worker(hyperqueue.cluster.WorkerConfig(cores=SLOTS // 3))
        client = cluster.client()
        submitted = []

        def submitter(tasks: int, with_logs: bool) -> Callable[[], None]:
            job = hyperqueue.Job(default_workdir=bench.folder)
            for index in range(1, tasks + 1):
                job.program(["./job", str(index)], stdout=f"log-{index}" if with_logs else None, stderr=None)
            return lambda: submitted.append(client.submit(job))

        def drain() -> None:
            client.wait_for_jobs([submitted.pop()])

        return {
            START: bench.start_ms(sizes.samples, 0.35, submitter(1, with_logs=False), drain),
            RATE: bench.rate(sizes.rounds, sizes.tasks, submitter(sizes.tasks, with_logs=False), drain),
            RATE_WITH_LOGS: bench.rate(sizes.rounds, sizes.tasks, submitter(sizes.tasks, with_logs=True), drain),
        }


def measure(bench: Bench, sizes: argparse.Namespace, is_slurm: bool) -> Figures:
    def held_array(tasks: int) -> float:
        took = bench.sbatch("--hold", f"--array=1-{tasks}")
        bench.cancel_all()
        return took

    figures = at_rest(bench, sizes.idle)
    samples, pause = (sizes.samples // 4, 1.3) if is_slurm else (sizes.samples, 0.35)
    figures[START] = bench.start_ms(samples, pause, bench.sbatch, bench.drain)
    tasks, rounds = (sizes.tasks // 10, 1) if is_slurm else (sizes.tasks, sizes.rounds)
    array = partial(bench.sbatch, f"--array=1-{tasks}")
    figures[RATE] = bench.rate(rounds, tasks, array, bench.drain)
    figures[RATE_WITH_LOGS] = bench.rate(rounds, tasks, partial(array, "-o", "log-%A-%a"), bench.drain)
    if not is_slurm:
        (bench.folder / "home/.profile").write_text("sleep 0.1\n")
        by_curl = bench.rate(rounds, tasks, partial(bench.curl, tasks), bench.drain)
        figures["The same by curl, with a login profile of 0.1 s and no logs"] = by_curl
    figures["A running job's supervisor, KiB"] = supervisor_kib(bench)
    figures["One `sbatch` call, ms"] = median(sizes.samples, bench.sbatch)
    bench.cancel_all()
    for tasks in (100_000, 1_000_000):
        figures[f"Submit a held array of {tasks:,}, ms"] = median(sizes.rounds, partial(held_array, tasks))
    for _ in range(sizes.queued):
        bench.sbatch("--hold")
    figures[f"`squeue` over {sizes.queued:,} jobs, ms"] = median(sizes.rounds, lambda: bench.milliseconds("squeue"))
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labq", type=Path, default=ROOT / "target/release/labq", help="the executable")
    parser.add_argument("--no-slurm", action="store_true", help="leave Slurm out")
    parser.add_argument("--hyperqueue", action="store_true", help="also HyperQueue; needs `pip install hyperqueue`")
    parser.add_argument("--samples", type=int, default=100, help="of single jobs; Slurm gets a quarter of the starts")
    parser.add_argument("--tasks", type=int, default=2000, help="in an array; Slurm gets a tenth, once")
    parser.add_argument("--rounds", type=int, default=5, help="of arrays and listings")
    parser.add_argument("--queued", type=int, default=10_000, help="held jobs for squeue to list")
    parser.add_argument("--idle", type=float, default=20, help="seconds to watch the idle daemons for")
    sizes = parser.parse_args()

    columns: dict[str, Figures] = {}
    with folder_with_script() as bench:
        columns[FLOOR] = measure_floor(bench, sizes)
    for name in ["labq"] if sizes.no_slurm else SCHEDULERS:
        with folder_with_script() as bare, started(name, sizes.labq.resolve(), bare.folder) as bench:
            columns[name] = measure(bench, sizes, is_slurm=name != "labq")
    if sizes.hyperqueue:
        with folder_with_script() as bench:
            columns[HYPERQUEUE] = measure_hyperqueue(bench, sizes)
    print("| |", " | ".join(columns), "|\n|---" + "|---" * len(columns) + "|")
    for row in columns["labq"]:
        cells = (f"{float(f'{column[row]:.3g}'):,g}" if row in column else "" for column in columns.values())
        print("|", row, "|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
