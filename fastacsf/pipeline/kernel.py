"""`write_kernel`: from rows to a kernel matrix on disk, in one file or in a folder of parts."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from ..similarity.comparison import Comparison
from ..similarity.kernels import Kernel
from ..store.claims import check_space
from ..store.file import Attributes
from ..store.manifest import Run
from ..store.matrix import Patch, write_matrix
from .comparing import Input, Inputs, areas, regions
from .progress import Progress
from .scheduling import Schedule, Shard


def _patches(
    comparison: Comparison, rows: slice, columns: slice, progress: Progress
) -> Iterator[Patch]:
    for a, b in comparison.grid(rows, columns):
        values = comparison.between(a, b)
        mirrored = comparison.symmetric and rows == columns and a != b
        yield Patch(a.start - rows.start, b.start - columns.start, values, mirrored)
        progress.advance(values.size * (1 + mirrored))


def _write(
    comparison: Comparison,
    path: Path,
    region: Sequence[slice],
    stamp: Attributes,
    overwrite: bool,
    progress: Progress,
) -> None:
    ids = [
        side.ids(np.arange(span.start, span.stop))
        for side, span in zip(comparison.sides, region, strict=True)
    ]
    attributes = {**stamp, "settings": json.dumps(comparison.kernel.settings)}
    patches = _patches(comparison, region[0], region[1], progress)
    write_matrix(path, patches, ids[0], ids[1], comparison.setup.dtype, attributes, overwrite)


@dataclass
class _MakeParts:
    inputs: Inputs
    run: Run
    threads: int

    def __call__(self, indices: Sequence[int], progress: Progress) -> None:
        comparison = self.inputs.comparison(self.threads)
        for index, rows, columns in regions(self.run, indices):
            path, stamp = self.run.part_path(index), self.run.stamp(index)
            _write(comparison, path, (rows, columns), stamp, overwrite=True, progress=progress)


def write_kernel(
    kernel: Kernel,
    X: Input,
    Y: Input | None,
    output: str | PathLike[str],
    *,
    overwrite: bool = False,
    threads: int | None = None,
    shard: Shard | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> tuple[int, int]:
    """Stream a kernel matrix to disk, and return its shape.

    Parameters
    ----------
    X, Y
        Paths of feature files, or anything that a kernel takes. A Y of None is X itself.
    output
        A `.h5` or `.npy` file, or a `folder/` of parts, which resumes.
    overwrite, threads, shard, executor, progress
        As in `featurize`.
    """
    inputs = Inputs.opened(kernel, X, Y)
    schedule = Schedule(
        output,
        inputs.paths,
        overwrite=overwrite,
        threads=threads,
        shard=shard,
        executor=executor,
        progress=progress,
    )
    comparison = inputs.checked(schedule.threads)
    if not schedule.in_parts:
        schedule.claim(hdf5=schedule.path.suffix.lower() != ".npy")
        with schedule.progress(comparison.shape[0] * comparison.shape[1], "entries") as bar:
            whole = [slice(0, length) for length in comparison.shape]
            _write(comparison, schedule.path, whole, {}, overwrite, bar)
        return comparison.shape

    run = inputs.begin(schedule, comparison.shape, {"content": "kernel"})
    sizes = areas(run, schedule.remaining(run))
    check_space(schedule.path, sum(sizes.values()) * comparison.setup.dtype.itemsize)
    schedule.make(run, _MakeParts(inputs, run, schedule.threads), sizes, "entries", len(run))
    return comparison.shape
