"""`check`: which rows leave the range that a training set covers, and by how far."""

from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..runtime.jit import entry, jit
from . import ragged
from .blocks import BlockArrays, BlockMatrix
from .elements import SYMBOLS
from .rows import Rows, known_numbers
from .statistics import NEGLIGIBLE, Statistics, rows_by_element

MOST_ATOMS = 1000

OUTLIER = np.dtype(
    [
        ("structure", "i8"),
        ("atom", "i8"),
        ("element", "U3"),
        ("column", "i8"),
        *((name, "f8") for name in ("value", "min", "max", "excess")),
    ]
)

OUTLIER_FIELDS = tuple(OUTLIER.names or ())

_ATOM = np.dtype([("structure", "i8"), ("atom", "i8"), ("number", "i8"), ("excess", "f8")])


class _Range(NamedTuple):
    """Of one element in training, by column."""

    low: np.ndarray
    high: np.ndarray
    floor: np.ndarray  # these two leave room for rounding
    ceiling: np.ndarray
    width: np.ndarray

    @classmethod
    def of(cls, statistics: Statistics, symbol: str) -> "_Range":
        low, high = statistics.min[symbol], statistics.max[symbol]
        rounding = NEGLIGIBLE * np.maximum(1, np.maximum(abs(low), abs(high)))
        width = np.maximum(high - low, max(statistics.smallest_scale(symbol), NEGLIGIBLE))
        return cls(low, high, low - rounding, high + rounding, width)

    def excess(self, row: np.ndarray | float) -> np.ndarray:
        distance = np.maximum(self.low - row, row - self.high)
        return np.where((row < self.floor) | (row > self.ceiling), distance / self.width, 0)


@jit
def _block_excess(values: np.ndarray, own: slice, known: _Range) -> float:
    """The largest in a block. Most have none, which a loop with no branch finds out first."""
    floor, ceiling, n_outside = known.floor[own], known.ceiling[own], 0
    for column in range(len(floor)):
        n_outside += (values[column] < floor[column]) | (values[column] > ceiling[column])
    largest = 0.0
    if n_outside:
        low, high, width = known.low[own], known.high[own], known.width[own]
        for column in range(len(floor)):
            value = values[column]
            if value < floor[column] or value > ceiling[column]:
                distance = max(low[column] - value, value - high[column])
                largest = max(largest, distance / width[column])
    return largest


@entry
def _row_excess(
    matrix: BlockArrays,
    rows: np.ndarray,
    known: _Range,
    needed: np.ndarray,
    if_absent: np.ndarray,
    out: np.ndarray,
) -> None:
    """The blocks `needed` were never zero in training, so lacking one has an excess too."""
    for row in rows:
        held = matrix.blocks[matrix.block_offsets[row] : matrix.block_offsets[row + 1]]
        values, largest = matrix.values[matrix.value_offsets[row] :], 0.0
        for block in held:
            own = slice(matrix.edges[block], matrix.edges[block + 1])
            largest = max(largest, _block_excess(values, own, known))
            values = values[own.stop - own.start :]
        at = 0
        for block in needed:
            while at < len(held) and held[at] < block:
                at += 1
            if at == len(held) or held[at] != block:
                largest = max(largest, if_absent[block])
        out[row] = largest


def _excess_of(matrix: BlockMatrix, numbers: np.ndarray, ranges: dict[str, _Range]) -> np.ndarray:
    """Each row's largest. That of an element which training lacks is infinite."""
    excess = np.full(len(matrix), np.inf)
    for number, rows in rows_by_element(numbers):
        if known := ranges.get(SYMBOLS[number]):
            if_absent = np.maximum.reduceat(known.excess(0.0), matrix.edges[:-1])
            _row_excess(matrix.arrays, rows, known, np.flatnonzero(if_absent), if_absent, excess)
    return excess


def _outliers(atom: np.void, row: np.ndarray, ranges: dict[str, _Range]) -> np.ndarray:
    """One atom's values that are outside, the farthest first."""
    symbol = SYMBOLS[atom["number"]]
    place = atom["structure"], atom["atom"], symbol
    if (known := ranges.get(symbol)) is None:
        return np.array([(*place, -1, np.nan, np.nan, np.nan, np.inf)], OUTLIER)
    excess = known.excess(row)
    columns = _farthest(excess, None)
    found = np.empty(len(columns), OUTLIER)
    fields = *place, columns, row[columns], known.low[columns], known.high[columns], excess[columns]
    for name, values in zip(OUTLIER_FIELDS, fields, strict=True):
        found[name] = values
    return found


def _farthest(excess: np.ndarray, most: int | None) -> np.ndarray:
    outside = np.flatnonzero(excess)
    return outside[np.argsort(-excess[outside], kind="stable")[:most]]


def _check_count(name: str, count: int | None) -> None:
    if count is not None and not (isinstance(count, Integral) and count >= 0):
        raise InputError(f"{name} must be a whole number that is zero or more, not {count!r}")


@dataclass(frozen=True)
class Novelty:
    """What `check` finds. An *excess* is a distance beyond a range, in widths of that range."""

    ids: np.ndarray
    excess: np.ndarray
    """Each structure's largest: 0 if it is inside, and infinite if it has a new element."""
    atoms_outside: np.ndarray
    """How many each structure has."""
    outliers: np.ndarray
    """A record for each value that is outside, of the farthest atoms in their order: `structure`,
    `atom`, `element`, `column`, `value`, `min`, `max`, `excess`. A new element has column −1."""

    def most_novel(self, count: int | None = None) -> np.ndarray:
        """The indices of all structures that are outside, or of `count`, the farthest first."""
        _check_count("count", count)
        return _farthest(self.excess, count)


def check(train: Statistics | Rows, rows: Rows, most_atoms: int | None = MOST_ATOMS) -> Novelty:
    """Find the atoms whose values lie outside their element's range in a training set.

    Parameters
    ----------
    train
        The training set's rows, or their statistics.
    rows
        The new rows, by the same descriptor. They are streamed.
    most_atoms
        How many of the farthest atoms are listed in `outliers`. None lists all.
    """
    _check_count("most_atoms", most_atoms)
    if not isinstance(train, Statistics | Rows) or not isinstance(rows, Rows):
        raise InputError("check takes rows, such as fa.open(path) or acsf.lazy(structures)")
    statistics = train.statistics() if isinstance(train, Rows) else train
    if not statistics.count:
        raise InputError("the training set has no atoms")
    statistics.check_descriptor(rows.acsf, rows.n_features)
    ranges = {symbol: _Range.of(statistics, symbol) for symbol in statistics.count}
    largest, counts = np.zeros(len(rows)), np.zeros(len(rows), np.int64)
    atoms, held = np.empty(0, _ATOM), list[BlockMatrix]()  # the farthest so far, and their rows
    for span in rows.spans():
        batch = rows[span]
        matrix, numbers = batch.matrix(), known_numbers(batch.numbers)
        excess = _excess_of(matrix, numbers, ranges)
        outside = np.flatnonzero(excess)
        owners = span.start + ragged.owner_of(batch.offsets, outside)
        np.maximum.at(largest, owners, excess[outside])
        np.add.at(counts, owners, 1)
        fields = owners, known_numbers(batch.centers)[outside], numbers[outside], excess[outside]
        atoms = np.append(atoms, np.rec.fromarrays(list(fields), _ATOM))
        kept = _farthest(atoms["excess"], most_atoms)
        atoms, held = atoms[kept], [BlockMatrix.concatenate([*held, matrix[outside]])[kept]]
    listed = (_outliers(a, held[0][i : i + 1].dense()[0], ranges) for i, a in enumerate(atoms))
    return Novelty(rows.ids, largest, counts, np.concatenate([np.empty(0, OUTLIER), *listed]))
