#!/usr/bin/env python3
"""Times the page in headless Chromium with a long queue. docs/performance.md has the method."""

import argparse
import json
import statistics
import subprocess
from pathlib import Path

from compare import ROOT, SLOTS, Bench, folder_with_script, started

UNTIL = """(async () => {
  const began = %s;
  while (!(%s)) await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return performance.now() - began;
})()"""
FRAMES = """window.frameTimes = []; (function next(last) {
  requestAnimationFrame(now => { if (last) frameTimes.push(now - last); scrollTo(0, now / 2 % 2000); next(now); });
})()"""


def fill_queue(lab: Bench, jobs: int) -> None:
    for _ in range(SLOTS):
        lab.run("labq", "submit", "--time", "1h", "--output", "/dev/null", "--wrap", "sleep 3600")
    url = f"http://labq/api/v1/jobs?name=queued-[1-{jobs}]&time=1h"
    curl = ["curl", "-sf", "--parallel", "--unix-socket", lab.folder / "head/labq.sock", "-d", "true", url]
    subprocess.run(curl, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)


def measure(lab: Bench, driver: subprocess.Popen, jobs: int, samples: int) -> dict[str, list[float]]:
    def ask(action: str, *arguments: str) -> object:
        print(json.dumps([action, arguments]), file=driver.stdin, flush=True)
        return json.loads(driver.stdout.readline())

    def count_is(count: int) -> str:
        return f"document.querySelector('#waiting h2')?.textContent === 'Waiting {count:,}'"

    link = lab.run("labq", "web")
    ask("open", link)
    loads, searches = [], []
    for _ in range(samples):
        ask("open", link.split("/login")[0])
        loads.append(ask("evaluate", UNTIL % (0, count_is(jobs))))
        began = ask("evaluate", "performance.now()")
        ask("fill", "#search", f"queued-{jobs}")
        searches.append(ask("evaluate", UNTIL % (began, count_is(1))))
    ask("fill", "#search", "")
    ask("evaluate", FRAMES)
    for more in range(1, samples + 1):
        lab.run("labq", "submit", "--wrap", "true")
        ask("evaluate", UNTIL % (0, count_is(jobs + more)))
    return {"Open the page": loads, "Search": searches, "A frame, scrolling": ask("evaluate", "frameTimes")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labq", type=Path, default=ROOT / "target/release/labq")
    parser.add_argument("--jobs", type=int, default=10_000)
    parser.add_argument("--samples", type=int, default=10)
    options = parser.parse_args()
    with folder_with_script() as bare, started("labq", options.labq.resolve(), bare.folder) as lab:
        fill_queue(lab, options.jobs)
        command = ["node", ROOT / "tests/browser/driver.js"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as driver:
            for name, times in measure(lab, driver, options.jobs, options.samples).items():
                print(f"{name:20} median {statistics.median(times):5.0f} ms, worst {max(times):5.0f} ms")


if __name__ == "__main__":
    main()
