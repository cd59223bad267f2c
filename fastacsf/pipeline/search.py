"""`search_in_parts`: an exact search as a job that resumes, shards and runs on an executor.

Each part holds what was found in one region of the matrix. Gathering them is quick.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import closing
from dataclasses import dataclass
from os import PathLike

import numpy as np

from ..errors import InputError
from ..similarity.comparison import Comparison
from ..similarity.kernels import Kernel
from ..similarity.search.duplicates import ClosePairs
from ..similarity.search.neighbors import Best
from ..similarity.search.results import Duplicates, Neighbors, pair_table
from ..store.manifest import Run
from ..store.parts import StoredOutput
from ..store.writer import writing
from .comparing import Input, Inputs, areas, regions
from .progress import Progress
from .scheduling import Schedule, Shard, is_folder

_CONTENT = "search"
_DATASETS = "first", "second", "value", "square"
_SKETCHING_TASKS = 32  # at most, since each task of a search by threshold sketches all structures


def _finder(comparison: Comparison, k: int | None, threshold: float | None) -> Best | ClosePairs:
    if threshold is None:
        return Best(comparison, 1 if k is None else k)
    if k is not None:
        raise InputError("give either k or threshold")
    return ClosePairs(comparison, threshold)


@dataclass
class _MakeParts:
    inputs: Inputs
    k: int | None
    threshold: float | None
    run: Run
    threads: int

    def __call__(self, indices: Sequence[int], progress: Progress) -> None:
        finder = _finder(self.inputs.comparison(self.threads), self.k, self.threshold)
        for index, rows, columns in regions(self.run, indices):
            table = finder.within(rows, columns, progress.advance)
            attributes = {**self.run.stamp(index), "content": _CONTENT, "count": len(table)}
            with writing(self.run.part_path(index), attributes, True) as writer:
                writer.append({name: np.ascontiguousarray(table[name]) for name in _DATASETS})


def _tables(output: StoredOutput) -> Iterator[np.ndarray]:
    return (pair_table(*map(part.read, _DATASETS)) for part in output.parts)


def search_in_parts(
    kernel: Kernel,
    X: Input,
    Y: Input | None,
    folder: str | PathLike[str],
    *,
    k: int | None = None,
    threshold: float | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    shard: Shard | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Neighbors | Duplicates | None:
    """The result of `nearest`, or with a `threshold` of `near_duplicates`, made part by part.

    A shard makes only its own parts, and returns None. A call without `shard` makes those that are
    missing, and gathers them all.

    Parameters
    ----------
    X, Y
        Paths of feature files, any rows or `Environments`. A Y of None is X itself.
    folder
        Where the parts are kept.
    k, threshold
        One of the two. By default, `k` is 1.
    overwrite, threads, shard, executor, progress
        As in `featurize`.
    """
    if not is_folder(folder):
        raise InputError(f"a search keeps its parts in a folder/, which {folder} is not")
    inputs = Inputs.opened(kernel, X, Y)
    schedule = Schedule(
        folder,
        inputs.paths,
        overwrite=overwrite,
        threads=threads,
        shard=shard,
        executor=executor,
        progress=progress,
    )
    comparison = inputs.checked(schedule.threads)
    finder = _finder(comparison, k, threshold)
    run = inputs.begin(schedule, comparison.shape, {"content": _CONTENT, **finder.settings})
    sizes = areas(run, schedule.remaining(run))
    if len(sizes) == len(run) and executor is None:
        finder.announce_if_long()
    task = _MakeParts(inputs, k, threshold, run, schedule.threads)
    schedule.make(run, task, sizes, "pairs", len(run) if threshold is None else _SKETCHING_TASKS)
    if shard is not None:
        return None
    with closing(StoredOutput(schedule.path, _CONTENT)) as output:
        return finder.from_tables(_tables(output))
