"""Timing, agreement checks, and the rows of the results table."""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

CASES = []


def case(function):
    """Register a generator of `Row`s."""
    function.retained_heap = True
    CASES.append(function)
    return function


def job_case(function):
    """Like `case`, but with the default allocator, since it measures memory or whole commands."""
    case(function).retained_heap = False
    return function


def in_turn(*runs, budget=0.6, most=1000):
    """The fastest time of each. They take turns, so that a noisy moment hits all of them."""
    rounds, began = [], time.perf_counter()
    while len(rounds) < 2 or (
        time.perf_counter() - began < budget * len(runs) and len(rounds) < most
    ):
        rounds.append([])
        for run in runs:
            start = time.perf_counter()
            run()
            rounds[-1].append(time.perf_counter() - start)
    return np.min(rounds, axis=0).tolist()


def seconds(run, budget=0.6, most=1000):
    return in_turn(run, budget=budget, most=most)[0]


def agree(ours, theirs, tolerance):
    error = (abs(ours - theirs) / np.maximum(abs(theirs).max(axis=-1, keepdims=True), 1)).max()
    assert error <= tolerance, f"the results differ by {error:g}"


def command(*arguments, environment=None):
    """The wall time and peak memory in bytes of one `fastacsf` command."""
    # The command reports its own high-water mark: a child's `ru_maxrss` starts at its parent's.
    script = (
        "import atexit, fastacsf.cli as cli;"
        "atexit.register(lambda: print(open('/proc/self/status').read())); cli.main()"
    )
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=environment,
    )
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, 1024 * int(done.stdout.split("VmHWM:")[1].split()[0])


def duration(value):
    if value >= 300:
        return f"{value / 3600:,.1f} h" if value >= 7200 else f"{value / 60:.0f} min"
    scale, unit = next(
        ((s, u) for s, u in ((1, "s"), (1e3, "ms"), (1e6, "µs")) if value * s >= 1), (1e9, "ns")
    )
    return f"{value * scale:,.0f} {unit}" if value * scale >= 100 else f"{value * scale:.3g} {unit}"


@dataclass
class Row:
    """Times are seconds per `unit`, on one thread unless the job says otherwise."""

    job: str
    interface: str
    unit: str
    ours: float
    peer: tuple[str, float] | None = None
    limit: tuple[str, float] | None = None
    two_threads: float | None = None
    floor: str = ""
    note: str = ""

    TITLES = ("Job", "Interface", "fastacsf", "Peer", "Speed-up", "Over the limit", "Two threads")
    HEADER = f"| {' | '.join(TITLES)} |"

    @property
    def speed_up(self):
        return self.peer[1] / self.ours

    def cells(self):
        return [
            self.job,
            self.interface,
            duration(self.ours)
            + (f"/{self.unit}" if self.unit else "")
            + (f"; {self.note}" if self.note else ""),
            f"{self.peer[0]} {duration(self.peer[1])}" if self.peer else "",
            f"**{self.speed_up:,.{int(self.speed_up < 100)}f}×**" if self.peer else "",
            f"{self.ours / self.limit[1]:.2f}× {self.limit[0]}" if self.limit else "",
            f"{self.ours / self.two_threads:.2f}×" if self.two_threads else "",
        ]

    def __str__(self):
        return f"| {' | '.join(self.cells())} |"


def processor():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next(line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
