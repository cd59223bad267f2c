"""`write_kernel`: from features to a kernel matrix on disk, in one file or in a folder of parts."""

import json
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..similarity.comparison import Comparison
from ..similarity.kernels import Kernel
from ..store.claims import check_space
from ..store.dataset import Dataset
from ..store.file import Attributes
from ..store.manifest import Run
from ..store.matrix import Patch, write_matrix
from .progress import Progress
from .scheduling import Schedule

_WANTED_BANDS = 32  # over 500 parts, to share out evenly between a hundred array tasks
_SMALLEST_BAND = 256


def _plan(comparison: Comparison) -> list[Any]:
    """The rows and columns of each part."""

    def bands(length: int) -> list[tuple[int, int]]:
        step = max(_SMALLEST_BAND, -(-length // _WANTED_BANDS))
        return [(start, min(start + step, length)) for start in range(0, length, step)]

    rows, columns = map(bands, comparison.shape)
    return [(a, b) for a in rows for b in columns if not comparison.symmetric or b >= a]


def _blocks(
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
    spans: Sequence[slice],
    stamp: Attributes,
    overwrite: bool,
    progress: Progress,
) -> None:
    ids = [side.rows.ids[span] for side, span in zip(comparison.sides, spans, strict=True)]
    attributes = {**stamp, "settings": json.dumps(comparison.kernel.settings)}
    blocks = _blocks(comparison, spans[0], spans[1], progress)
    write_matrix(path, blocks, ids[0], ids[1], comparison.setup.dtype, attributes, overwrite)


@dataclass
class _MakeParts:
    kernel: Kernel
    datasets: list[Any]
    run: Run
    threads: int

    def __call__(self, indices: Sequence[int], progress: Progress) -> None:
        comparison = Comparison(self.kernel, self.datasets[0], self.datasets[1], self.threads)
        for index in indices:
            spans = [slice(*band) for band in self.run.plan[index]]
            path, stamp = self.run.part_path(index), self.run.stamp(index)
            _write(comparison, path, spans, stamp, overwrite=True, progress=progress)


def write_kernel(
    kernel: Kernel,
    X: Any,
    Y: Any,
    output: str | PathLike[str],
    *,
    overwrite: bool = False,
    threads: int | None = None,
    shard: str | tuple[int, int] | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> tuple[int, int]:
    """Stream the matrix of X against Y (None for X itself) to `.h5`, `.npy` or a `folder/`.

    X and Y are paths of feature files, or anything that a kernel takes. A folder resumes and shards
    as in `featurize`. Returns the matrix's shape.
    """
    sides = [Dataset(side) if isinstance(side, str | PathLike) else side for side in (X, Y)]
    files = [side for side in sides if isinstance(side, Dataset)]
    schedule = Schedule(
        output,
        [str(each.path) for data in files for each in data.outputs],
        overwrite=overwrite,
        threads=threads,
        shard=shard,
        executor=executor,
        progress=progress,
    )
    comparison = Comparison(kernel, sides[0], sides[1], schedule.threads)
    if not all(comparison.shape):
        raise InputError("there are no structures to compare")
    for data in files:
        data.verify()

    if not schedule.in_parts:
        schedule.claim(hdf5=schedule.path.suffix.lower() != ".npy")
        with schedule.progress(comparison.shape[0] * comparison.shape[1], "entries") as bar:
            whole = [slice(0, n) for n in comparison.shape]
            _write(comparison, schedule.path, whole, {}, overwrite, bar)
        return comparison.shape

    if len(files) < 2 - comparison.symmetric or callable(kernel.metric):
        raise InputError(
            "a folder must be resumable, so it needs feature files and a built-in metric"
        )
    inputs = [{"name": Path(str(d.path)).name, "checksum": d.fingerprint} for d in files]
    settings = {
        "content": "kernel",
        **kernel.settings,
        "symmetric": comparison.symmetric,
        "input": inputs,
    }
    run = schedule.begin(settings, lambda: _plan(comparison))
    todo = {index: run.plan[index] for index in schedule.remaining(run)}
    sizes = {index: (a[1] - a[0]) * (b[1] - b[0]) for index, (a, b) in todo.items()}
    check_space(schedule.path, sum(sizes.values()) * comparison.setup.dtype.itemsize)
    schedule.make(run, _MakeParts(kernel, sides, run, schedule.threads), sizes, "entries", len(run))
    return comparison.shape
