"""Timing calls and commands, and printing tables."""

import contextlib
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "benchmarks" / "work"
SVMAP = [sys.executable, "-m", "svmap.cli"]


@dataclass
class Table:
    title: str
    columns: list[str]
    ratios: dict[str, dict[str, float]] = field(default_factory=dict)  # for the chart
    agreed: bool = True

    def __post_init__(self):
        print(f"\n### {self.title}\n")
        self.add(*self.columns)
        print("|---" * len(self.columns) + "|")

    def add(self, *cells):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)

    def require(self, condition):
        """Record whether svmap's answer was the reference's."""
        self.agreed &= bool(condition)
        return "" if condition else " **WRONG**"


def times(ratio):
    return f"{ratio:.1f}×" if ratio < 20 else f"{ratio:.0f}×"


def timed(call, repeats=1):
    """The last result, and the shortest time."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


@dataclass
class Usage:
    seconds: float
    cores: float  # CPU time over wall time
    peak_mb: float  # of all its processes together


def measure(*command, cwd=ROOT, **environment):
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start, spent, peak = time.perf_counter(), cpu(), 0
    with tempfile.TemporaryFile("w+") as log:
        words, env = list(map(str, command)), os.environ | environment
        process = psutil.Popen(words, cwd=cwd, env=env, stdout=log, stderr=log)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.05)
        if process.returncode:
            log.seek(0)
            print(log.read()[-3000:], file=sys.stderr)
            raise subprocess.CalledProcessError(process.returncode, words)
    seconds = time.perf_counter() - start
    return Usage(seconds, (cpu() - spent) / seconds, peak / 1e6)
