"""Per-element statistics of feature columns, gathered in one pass over any amount of data."""

from __future__ import annotations

import json
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError, naming
from ..runtime.jit import entry
from . import ragged
from .blocks import BlockArrays, BlockMatrix
from .catalog import Descriptor
from .elements import SYMBOLS

STATISTICS_VERSION = 1
"""Of the file that `Statistics.save` writes, which docs/design.md describes."""

_DAMAGE = (zipfile.BadZipFile, zlib.error, AttributeError, KeyError, TypeError, ValueError)
_TABLES = ("mean", "std", "min", "max")

_VALUES_AT_ONCE = 1 << 17  # few enough for the temporaries to stay in the cache

NEGLIGIBLE = 1e-6
"""A column that varies less, relative to max(1, its mean), holds only rounding or far tails."""

_SMALLEST_SCALE = 0.01
"""One neighbour adds up to about 1 to a column. Where the sample saw only the tail of a function,
dividing by its deviation would turn the first neighbour at its peak into an enormous input."""


class _Moments(NamedTuple):
    """Of one element, over only the rows that hold each block."""

    counts: np.ndarray  # per block; the others are per column
    mean: np.ndarray
    squares: np.ndarray  # Σ (x − mean)²
    low: np.ndarray
    high: np.ndarray


@entry
def _add_rows(matrix: BlockArrays, rows: np.ndarray, moments: _Moments) -> None:
    for row in rows:
        source = matrix.values[matrix.value_offsets[row] :]
        for held in range(matrix.block_offsets[row], matrix.block_offsets[row + 1]):
            block = matrix.blocks[held]
            own = slice(matrix.edges[block], matrix.edges[block + 1])
            mean, squares = moments.mean[own], moments.squares[own]
            low, high = moments.low[own], moments.high[own]
            moments.counts[block] += 1
            is_first, weight = moments.counts[block] == 1, 1 / moments.counts[block]
            # Welford's update has none of the cancelling of Σx² − (Σx)²/n.
            for column in range(len(mean)):
                step = source[column] - mean[column]
                mean[column] += weight * step
                squares[column] += (1 - weight) * step * step
            for column in range(len(mean)):
                value = np.float64(source[column])
                low[column] = value if is_first | (value < low[column]) else low[column]
                high[column] = value if is_first | (value > high[column]) else high[column]
            source = source[len(mean) :]


def _count_absent_blocks(moments: _Moments, edges: np.ndarray, count: int) -> None:
    """Join the zeros of the rows that lacked a block, and turn `squares` into the deviation."""
    blocks = np.flatnonzero(moments.counts)
    used, cuts = ragged.rows_of(edges, blocks)
    held = np.repeat(moments.counts[blocks] / count, np.diff(cuts))
    mean = moments.mean[used]
    moments.squares[used] = np.sqrt(moments.squares[used] / count + held * (1 - held) * mean**2)
    moments.mean[used] = held * mean
    moments.low[used] = np.minimum(moments.low[used], np.where(held < 1, 0, np.inf))
    moments.high[used] = np.maximum(moments.high[used], np.where(held < 1, 0, -np.inf))


def rows_by_element(numbers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    return ((z, np.flatnonzero(numbers == z)) for z in np.unique(numbers).tolist())


class Tally:
    """Gathers `Statistics` from batches of rows with the same blocks."""

    def __init__(self, acsf: Descriptor | None) -> None:
        self._descriptor = None if acsf is None else acsf.to_json()
        self._counts, self._moments = Counter[int](), dict[int, _Moments]()

    def add(self, matrix: BlockMatrix, numbers: np.ndarray) -> None:
        """`numbers` are the rows' atomic numbers."""
        self._edges, arrays = matrix.edges, matrix.arrays
        for number, rows in rows_by_element(numbers):
            if number not in self._moments:
                columns = (np.zeros(matrix.shape[1]) for _ in range(4))
                self._moments[number] = _Moments(np.zeros(len(self._edges) - 1, np.int64), *columns)
            _add_rows(arrays, rows, self._moments[number])
            self._counts[number] += len(rows)

    def finish(self) -> Statistics:
        """It uses up the sums."""
        result = Statistics(descriptor=self._descriptor)
        for number in sorted(self._moments):
            own, symbol = self._moments.pop(number), SYMBOLS[number]
            result.count[symbol] = self._counts.pop(number)
            _count_absent_blocks(own, self._edges, result.count[symbol])
            result.mean[symbol], result.std[symbol] = own.mean, own.squares
            result.min[symbol], result.max[symbol] = own.low, own.high
        return result


def _functions_in(descriptor: str) -> dict:
    """A descriptor's JSON, less what leaves the meaning of its columns as it is."""
    return json.loads(descriptor) | {"dtype": None}


def is_statistics(path: str | PathLike[str]) -> bool:
    if not (Path(path).is_file() and zipfile.is_zipfile(path)):
        return False
    with zipfile.ZipFile(path) as archive:
        return "statistics_version.npy" in archive.namelist()


@dataclass
class Statistics:
    """Each dict maps an element's symbol to a value for every column, or to its number of rows."""

    count: dict[str, int] = field(default_factory=dict)
    mean: dict[str, np.ndarray] = field(default_factory=dict)
    std: dict[str, np.ndarray] = field(default_factory=dict)
    min: dict[str, np.ndarray] = field(default_factory=dict)
    max: dict[str, np.ndarray] = field(default_factory=dict)
    descriptor: str | None = field(default=None, repr=False)
    """The JSON of the rows' descriptor, unless they came as plain arrays."""
    center_rule: list[str] | str | None = field(default=None, repr=False)
    """That of the feature file, if they came from one."""

    @classmethod
    def of(
        cls, batches: Iterable[tuple[BlockMatrix, np.ndarray]], acsf: Descriptor | None
    ) -> Statistics:
        """From batches of rows with the same blocks, each with its rows' atomic numbers."""
        tally = Tally(acsf)
        for matrix, numbers in batches:
            tally.add(matrix, numbers)
        return tally.finish()

    def save(self, path: str | PathLike[str]) -> None:
        """Write them, with their descriptor, to an `.npz` file at `path`. It replaces a file."""
        tables = {name: [getattr(self, name)[symbol] for symbol in self.count] for name in _TABLES}
        with Path(path).open("wb") as file:
            np.savez_compressed(
                file,
                statistics_version=STATISTICS_VERSION,
                descriptor=(self.descriptor or "").encode(),
                centers=json.dumps(self.center_rule).encode(),
                elements=np.array(list(self.count), str),
                count=np.array(list(self.count.values()), np.int64),
                **tables,  # type: ignore[arg-type]
            )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Statistics:
        """Read the file that `save` wrote at `path`."""
        with Path(path).open("rb") as file, naming(path):
            try:
                with np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
                    version = int(stored["statistics_version"])
                    if version <= STATISTICS_VERSION:
                        return cls._from_arrays(stored)
            except _DAMAGE as error:
                raise InputError(f"not a file of statistics, or a damaged one ({error})") from None
            raise InputError(f"statistics version {version} needs a newer fastacsf")

    @classmethod
    def _from_arrays(cls, stored: Mapping[str, np.ndarray]) -> Statistics:
        symbols, tables = stored["elements"].tolist(), np.stack([stored[name] for name in _TABLES])
        descriptor = stored["descriptor"].item().decode() or None
        if descriptor is not None:
            _functions_in(descriptor)  # broken JSON is found now, while the file can be named
        fields = (
            dict(zip(symbols, rows, strict=True)) for rows in (stored["count"].tolist(), *tables)
        )
        count, mean, std, low, high = fields
        centers = json.loads(stored["centers"].item()) if "centers" in stored else None
        return cls(count, mean, std, low, high, descriptor, centers)

    def check_descriptor(self, acsf: Descriptor | None, n_features: int) -> None:
        """Refuse rows of `n_features` columns, made by `acsf`, unless they hold these functions."""
        for mean in self.mean.values():
            if len(mean) != n_features:
                raise InputError(f"the statistics have {len(mean)} columns, not {n_features}")
        if acsf is None or self.descriptor is None:
            return
        if _functions_in(acsf.to_json()) != _functions_in(self.descriptor):
            raise InputError("the statistics and the rows were made with different descriptors")

    def smallest_scale(self, symbol: str) -> float:
        """0.01, but if all of the element's values are below 1, it shrinks with the largest."""
        largest = max(self.max[symbol].max(), -self.min[symbol].min())
        return _SMALLEST_SCALE * min(largest, 1)

    def scale(self, symbol: str) -> np.ndarray:
        """What `standardize` divides by: the deviation, at least `smallest_scale`, or 1 if none."""
        std = self.std[symbol]
        constant = std <= NEGLIGIBLE * np.maximum(abs(self.mean[symbol]), 1)
        return np.where(constant, 1.0, np.maximum(std, self.smallest_scale(symbol)))

    def standardize(self, values: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """(values − mean)/scale for an (atoms, F) array, by each row's atomic number."""
        self.check_descriptor(None, values.shape[1])
        result = np.empty(values.shape, np.result_type(values, np.float32))
        step = max(1, _VALUES_AT_ONCE // max(values.shape[1], 1))
        for number, rows in rows_by_element(numbers):
            if (symbol := SYMBOLS[number]) not in self.count:
                raise InputError(f"the statistics have no {symbol}, only {', '.join(self.count)}")
            mean, scale = self.mean[symbol], self.scale(symbol)
            for some in np.split(rows, range(step, len(rows), step)):
                result[some] = (values[some] - mean) / scale
        return result
