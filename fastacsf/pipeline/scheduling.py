"""Where a job writes, which parts this call makes, and where they run.

Every long job goes through a `Schedule`. The engines behind an executor are other people's.
"""

import logging
import math
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, as_completed
from functools import partial
from os import PathLike
from pathlib import Path
from typing import SupportsIndex, TypeAlias, TypeVar

from ..errors import InputError
from ..runtime.threads import default_threads, resolve_threads
from ..store import folder
from ..store.claims import check_apart, claim
from ..store.manifest import MANIFEST, Run, Settings
from . import workers
from .progress import Progress

logger = logging.getLogger("fastacsf")

Result = TypeVar("Result")
Shard: TypeAlias = str | tuple[int, int]
Task: TypeAlias = Callable[[Sequence[int], Progress], Result]
"""Makes the parts with these indices, in order. It must pickle, to reach an executor's workers."""


def is_folder(output: str | PathLike[str]) -> bool:
    """An output is a folder if it is one already, ends in a slash, or has no suffix."""
    path = Path(output)
    if path.exists() and not path.is_dir() and not os.fspath(output).endswith(os.sep):
        return False
    return os.fspath(output).endswith(os.sep) or path.is_dir() or not path.suffix


def checked_part_atoms(given: object) -> int:
    if not isinstance(given, SupportsIndex) or operator.index(given) < 1:
        raise InputError(f"part_atoms must be a whole number of at least 1, not {given!r}")
    return operator.index(given)


def _parse_shard(shard: Shard) -> tuple[int, int]:
    try:
        index, count = map(int, shard.split("/") if isinstance(shard, str) else shard)
    except (TypeError, ValueError):
        index = count = 0
    if not 0 <= index < count:
        raise InputError(f"shard must be I/N with I from 0 to N − 1, not {shard!r}")
    return index, count


def _choose_threads(threads: int | None, executor: Executor | None) -> int:
    """Workers of an executor share their node, so each takes one thread unless told otherwise."""
    if threads is not None:
        chosen, reason = resolve_threads(threads), "as asked"
    elif executor is not None:
        chosen, reason = 1, "for each worker"
    else:
        chosen, limit = default_threads()
        reason = f"from {limit}"
    logger.info("using %d %s, %s", chosen, "thread" if chosen == 1 else "threads", reason)
    return chosen


def _quietly(task: Task[Result], indices: Sequence[int]) -> Result:
    return task(indices, Progress(None, "items", show=False))


class Schedule:
    """A job's output and scheduling options, checked against each other and against its inputs.

    For a single file, call `claim` and write it. For a folder, `begin` gives the run, `remaining`
    this call's parts, and `make` makes them.
    """

    def __init__(
        self,
        output: str | PathLike[str],
        inputs: Iterable[str | PathLike[str]] = (),
        *,
        overwrite: bool = False,
        threads: int | None = None,
        shard: Shard | None = None,
        executor: Executor | None = None,
        progress: bool = False,
    ) -> None:
        self.path, self.in_parts = Path(output).absolute(), is_folder(output)
        if (shard is not None or executor is not None) and not self.in_parts:
            raise InputError(f"shards and executors write parts, so {output} must be a folder/")
        if shard is not None and overwrite:
            raise InputError("a shard cannot overwrite, as it would erase the other shards' parts")
        if self.in_parts and self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file, so it cannot be a folder of parts")
        self.share = (0, 1) if shard is None else _parse_shard(shard)
        check_apart(self.path, inputs)
        self.overwrite, self.executor, self._show = overwrite, executor, progress
        self.threads, self._workers = _choose_threads(threads, executor), 0

    @property
    def is_sharded(self) -> bool:
        return self.share[1] > 1

    def progress(self, total: float | None, unit: str) -> Progress:
        return Progress(total, unit, self._show)

    def claim(self, hdf5: bool = True) -> None:
        claim(self.path, self.overwrite, hdf5=hdf5)

    def begin(self, settings: Settings, plan: folder.Planner, append: bool = False) -> Run:
        """The run with these settings. Nothing is removed or written before `plan()` returns."""
        appends = append and (self.path / MANIFEST).exists()
        begin = folder.append_run if appends else folder.begin_run
        return begin(self.path, settings, plan, self.overwrite)

    def remaining(self, run: Run) -> list[int]:
        share = run.share(*self.share)
        todo = folder.unfinished(run, share)
        done = len(share) - len(todo)
        logger.info("%d of %d parts to make, %d already done", len(todo), len(run), done)
        return todo

    def share_node(self, n_parts: int) -> None:
        """Let `make` start worker processes if there are many threads, and parts for all of them.

        `threads` is then each worker's.
        """
        count = self.threads // workers.WORKER_THREADS
        if self.executor is None and self.threads >= workers.FEWEST_THREADS and n_parts >= count:
            self._workers, self.threads = count, workers.WORKER_THREADS
            logger.info("making parts in %d processes", count)

    def make(
        self, run: Run, task: Task[Result], sizes: Mapping[int, int], unit: str, most_tasks: int
    ) -> list[Result]:
        """Make the parts whose `sizes` are given, here or as `most_tasks` tasks at most."""
        try:
            with self.progress(sum(sizes.values()), unit) as progress:
                if not sizes:
                    return []
                if self._workers:
                    most_tasks = min(most_tasks, self._workers * workers.TASKS_PER_WORKER)
                    with workers.local_workers(self._workers) as executor:
                        return _spread(task, sizes, executor, most_tasks, progress)
                if self.executor is None:
                    return [task(list(sizes), progress)]
                return _spread(task, sizes, self.executor, most_tasks, progress)
        finally:
            folder.end_run(run)


def _spread(
    task: Task[Result],
    sizes: Mapping[int, int],
    executor: Executor,
    most_tasks: int,
    progress: Progress,
) -> list[Result]:
    indices, step = list(sizes), math.ceil(len(sizes) / most_tasks)
    shares = [indices[at : at + step] for at in range(0, len(indices), step)]
    futures = {executor.submit(partial(_quietly, task), share): share for share in shares}
    try:
        for future in as_completed(futures):
            future.result()
            progress.advance(sum(sizes[index] for index in futures[future]))
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()
