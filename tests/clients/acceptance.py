"""Helpers for the accept_*.py checks: assertions, polling, and running a scenario with a time limit."""
import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import FrameType


def check(ok: object, what: str) -> None:
    if not ok:
        raise AssertionError(what)


def until(condition: Callable[[], object], what: str, seconds: int = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        check(time.monotonic() < deadline, f"gave up waiting for {what}")
        time.sleep(0.3)


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, timeout=20).stdout.strip()


def run(client: str, scenario: Callable[[Path], None], clean_up: Callable[[bool], None], seconds: int) -> int:
    """Runs the scenario in a temporary folder, prints the verdict, and returns the exit status.

    clean_up is told whether the scenario failed, while the folder is still there.
    """
    def interrupted(number: int, _frame: FrameType | None) -> None:
        raise TimeoutError(f"stopped by {signal.Signals(number).name}")

    for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, interrupted)
    signal.alarm(seconds)
    began = time.monotonic()
    problem = None
    with tempfile.TemporaryDirectory(prefix=f"accept-{client}-", ignore_cleanup_errors=True) as work:
        os.chdir(work)
        try:
            scenario(Path(work))
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
        finally:
            signal.alarm(0)
            clean_up(problem is not None)
            os.chdir("/")
    print(f"FAIL {client}: {problem}" if problem else f"PASS {client} ({time.monotonic() - began:.0f} s)", flush=True)
    return 1 if problem else 0
