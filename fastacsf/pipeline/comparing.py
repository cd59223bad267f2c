"""What a kernel matrix and an exact search share as jobs: their inputs, and their plan of parts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from ..data.rows import Rows
from ..errors import InputError
from ..similarity.comparison import Comparison
from ..similarity.kernels import Kernel
from ..similarity.sources import Collection, Environments
from ..store.dataset import Dataset
from ..store.manifest import Json, Run, Settings
from .scheduling import Schedule

Input: TypeAlias = Collection | str | PathLike[str]
"""Anything that a kernel takes, or the path of a feature file."""

_WANTED_BANDS = 32  # over 500 parts, to share out evenly between a hundred array tasks
_SMALLEST_BAND = 256


@dataclass(frozen=True)
class Inputs:
    """All that a worker needs to make the same `Comparison`."""

    kernel: Kernel
    X: Collection
    Y: Collection | None

    @classmethod
    def opened(cls, kernel: Kernel, X: Input, Y: Input | None) -> "Inputs":
        return cls(kernel, _opened(X), None if Y is None else _opened(Y))

    @property
    def _sides(self) -> list[Collection]:
        return [self.X] if self.Y is None else [self.X, self.Y]

    @property
    def _rows(self) -> list[Rows]:
        whole = (side.rows if isinstance(side, Environments) else side for side in self._sides)
        return [side for side in whole if isinstance(side, Rows)]

    @property
    def paths(self) -> list[str]:
        """The feature files, which no output may replace."""
        stored = (rows for rows in self._rows if isinstance(rows, Dataset))
        return [str(output.path) for data in stored for output in data.outputs]

    def checked(self, threads: int) -> Comparison:
        comparison = self.comparison(threads)
        if not all(comparison.shape):
            raise InputError("there are no structures to compare")
        for rows in self._rows:
            rows.verify()
        return comparison

    def comparison(self, threads: int) -> Comparison:
        return Comparison(self.kernel, self.X, self.Y, threads)

    def begin(self, schedule: Schedule, shape: tuple[int, int], settings: Settings) -> Run:
        """The run whose parts are regions of the matrix: of a symmetric one, the upper ones."""
        known = [side for side in self._sides if isinstance(side, Rows | Environments)]
        if len(known) < len(self._sides) or callable(self.kernel.metric):
            raise InputError(
                "a folder must be resumable, so it takes no lists of arrays, and no function as "
                "the metric"
            )
        inputs = [{"name": _name_of(side), "checksum": side.fingerprint} for side in known]
        shared = {**self.kernel.settings, "symmetric": self.Y is None, "input": inputs}
        return schedule.begin({**settings, **shared}, lambda: _plan(shape, self.Y is None))


def _opened(given: Input) -> Collection:
    return Dataset(given) if isinstance(given, str | PathLike) else given


def _name_of(side: Rows | Environments) -> str:
    return Path(str(side.path)).name if isinstance(side, Dataset) else "rows"


def _plan(shape: tuple[int, int], symmetric: bool) -> list[Json]:
    def bands(length: int) -> list[list[int]]:
        step = max(_SMALLEST_BAND, -(-length // _WANTED_BANDS))
        return [[start, min(start + step, length)] for start in range(0, length, step)]

    rows, columns = map(bands, shape)
    return [[a, b] for a in rows for b in columns if not symmetric or b >= a]


def regions(run: Run, indices: Sequence[int]) -> Iterator[tuple[int, slice, slice]]:
    """Each part's index, rows and columns."""
    for index in indices:
        rows, columns = run.plan[index]
        yield index, slice(*rows), slice(*columns)


def areas(run: Run, indices: Sequence[int]) -> dict[int, int]:
    return {index: (a.stop - a.start) * (b.stop - b.start) for index, a, b in regions(run, indices)}
