"""How many threads to use, as a good guest on a shared node."""

import math
import operator
import os
from functools import cache
from itertools import product
from numbers import Integral
from pathlib import Path

from ..errors import InputError

MAX_THREADS = 4096
_CPU_MOUNTS = ("cpu,cpuacct", "cpuacct,cpu", "cpu")
_VARIABLES = ("SLURM_CPUS_PER_TASK", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS")


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []


@cache
def cgroup_quota(root: Path = Path("/")) -> int | None:
    """The cores that the tightest enclosing cgroup (version 1 or 2) allows, rounded up."""
    quotas = []
    for line in _words(root / "proc/self/cgroup"):
        controllers, _, group = line.partition(":")[2].partition(":")
        own = Path(group.lstrip("/"))
        # Version 1 may list its controllers in another order than their mount has.
        mounts = [controllers, *_CPU_MOUNTS] if "cpu" in controllers.split(",") else [controllers]
        for mount, level in product(mounts, (own, *own.parents)):
            folder = root / "sys/fs/cgroup" / mount / level
            names = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
            words = [word for name in names for word in _words(folder / name)]
            if len(words) == 2 and words[0].isdecimal():
                quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return min(quotas, default=None)


def default_threads() -> tuple[int, str]:
    """The tightest limit on this process's threads, and where that limit comes from."""
    pinned = hasattr(os, "sched_getaffinity")
    limits = [(len(os.sched_getaffinity(0)) if pinned else os.cpu_count() or 1, "CPU affinity")]
    if quota := cgroup_quota():
        limits.append((quota, "cgroup quota"))
    for name in _VARIABLES:
        outermost = os.environ.get(name, "").partition(",")[0].strip()
        if outermost.isdecimal() and int(outermost) > 0:
            limits.append((int(outermost), name))
    return min(limits, key=operator.itemgetter(0))


def resolve_threads(threads: int | None, useful: int = MAX_THREADS) -> int:
    """The threads to start for a job that could keep at most `useful` of them busy."""
    if threads is None:
        return 1 if useful <= 1 else min(default_threads()[0], int(useful))
    if not isinstance(threads, Integral) or not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads must be a whole number from 1 to {MAX_THREADS}, not {threads!r}")
    return max(1, min(int(threads), int(useful)))
