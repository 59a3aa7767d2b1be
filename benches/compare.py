#!/usr/bin/env python3
"""Times labq, Slurm as it comes, Slurm tuned, and no scheduler at all, side by side. Run it as root.

Each scheduler has three nodes of 8 CPUs on this machine, and gets the same commands.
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
    is_floor: bool = False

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

    def drain(self) -> None:
        wait_until(lambda: self.is_floor or not self.run("squeue", "-h"), 0.05)

    def cancel_all(self) -> None:
        self.run("scancel", "--name", "job")
        self.drain()

    def seconds_for(self, tasks: int, as_array: bool) -> float:
        """From the call until the last task wrote its stamp. Each must have run exactly once."""
        stamps = self.folder / "stamps"
        stamps.write_text("")
        began = time.time()
        if not self.is_floor:
            self.sbatch(*([f"--array=1-{tasks}"] if as_array else []))
        elif as_array:
            self.run("xargs", f"-P{SLOTS}", "-n1", "./job", given=" ".join(map(str, range(1, tasks + 1))))
        else:
            self.run("./job", "1")
        wait_until(lambda: stamps.read_text().count("\n") >= tasks, 0.05)
        self.drain()
        rows = [line.split() for line in stamps.read_text().splitlines()]
        if sorted(int(number) for number, _ in rows) != list(range(1, tasks + 1)):
            raise SystemExit("a task did not run exactly once")
        return max(float(stamp) for _, stamp in rows) - began

    def daemons(self) -> list[Path]:
        return [Path("/proc", file.read_text().strip()) for file in self.folder.glob("*.pid")]


def kib(process: Path, file: str, *keys: str) -> int:
    lines = (process / file).read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.split(":")[0] in keys)


def cpu_seconds(process: Path) -> float:
    return sum(int((task / "schedstat").read_text().split()[0]) for task in (process / "task").iterdir()) / 1e9


@contextmanager
def started(name: str, labq: Path) -> Iterator[Bench]:
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="bench") as text:
        folder = Path(text)
        folder.chmod(0o755)
        (folder / "job").write_text(SCRIPT)
        (folder / "job").chmod(0o755)
        if name == FLOOR:
            yield Bench(folder, dict(os.environ), is_floor=True)
            return
        kind, settings = SCHEDULERS[name]
        tool, env = str(ROOT / f"tests/tools/{kind}-reference"), {**os.environ, **settings, "LABQ": str(labq)}
        try:
            subprocess.run([tool, "up", text], env=env, stdout=subprocess.DEVNULL, check=True)
            listed = Bench(folder, env).run("bash", "-c", ". ./env && env -0")
            yield Bench(folder, dict(pair.split("=", 1) for pair in listed.split("\0") if pair))
        finally:
            subprocess.run([tool, "down", text], env=env, stdout=subprocess.DEVNULL, check=False)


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


def measure(bench: Bench, sizes: argparse.Namespace, is_slow: bool) -> Figures:
    def start() -> float:
        # Too long for labq to reuse a supervisor, and random so as not to lock on to a periodic scheduler.
        time.sleep(random.uniform(0.3, 1.3 if is_slow else 0.35))
        return bench.seconds_for(1, as_array=False) * 1000

    def held_array(tasks: int) -> float:
        took = bench.sbatch("--hold", f"--array=1-{tasks}")
        bench.cancel_all()
        return took

    figures = {} if bench.is_floor else at_rest(bench, sizes.idle)
    tasks, rounds = (sizes.tasks // 10, 1) if is_slow else (sizes.tasks, sizes.rounds)
    figures["Submit to start, ms"] = median(sizes.samples // (4 if is_slow else 1), start)
    figures["Tiny array tasks a second"] = median(rounds, lambda: tasks / bench.seconds_for(tasks, as_array=True))
    if bench.is_floor:
        return figures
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
    parser.add_argument("--no-slurm", action="store_true", help="only labq and the floor")
    parser.add_argument("--samples", type=int, default=100, help="of single jobs; Slurm gets a quarter of the starts")
    parser.add_argument("--tasks", type=int, default=2000, help="in an array; Slurm gets a tenth, once")
    parser.add_argument("--rounds", type=int, default=5, help="of arrays and listings")
    parser.add_argument("--queued", type=int, default=10_000, help="held jobs for squeue to list")
    parser.add_argument("--idle", type=float, default=20, help="seconds to watch the idle daemons for")
    sizes = parser.parse_args()

    columns: dict[str, Figures] = {}
    for name in [FLOOR, "labq"] if sizes.no_slurm else [FLOOR, *SCHEDULERS]:
        with started(name, sizes.labq.resolve()) as bench:
            columns[name] = measure(bench, sizes, is_slow=name.startswith("Slurm"))
    print("| |", " | ".join(columns), "|\n|---" + "|---" * len(columns) + "|")
    for row in columns["labq"]:
        cells = (f"{float(f'{column[row]:.3g}'):,g}" if row in column else "" for column in columns.values())
        print("|", row, "|", " | ".join(cells), "|")


if __name__ == "__main__":
    main()
