"""Mean rows, whose product is the average of a linear metric.

A mean row has F + 1 columns for each kind of atom. The last is the share of all-zero rows, which a
metric on unit rows counts as identical.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from ..data.blocks import BlockArrays, BlockMatrix
from ..data.ragged import Selection, offsets_from, rows_of
from ..runtime.blas import blas_threads
from ..runtime.parallel import parallel, share_of
from ..runtime.threads import resolve_threads
from ..simd.memory import load
from .panels import SEGMENT, runs_of
from .prepared import VALUES_PER_THREAD
from .setup import Loaded, Setup
from .solvers.pair import LANES, total

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Table: TypeAlias = "np.ndarray | csr_array"

NARROW = 1 << 13
"""Up to this many columns, it does not pay to leave out those that are not in use."""

_DENSE_SHARE = 0.05  # of entries in use, above which BLAS beats a sparse product
_GATHERED_VALUES = 1 << 17  # at a time, for listed pairs, so that they stay in the cache
_CLAIM = 16


class _Squaring(NamedTuple):
    matrix: BlockArrays
    sums: np.ndarray  # (threads, SEGMENT)
    squares: np.ndarray
    claimed: np.ndarray


@parallel
def _square_rows(job: _Squaring, thread: int) -> None:
    # Each column has its own place among the sums, so dense and sparse rows get the same bits.
    sums = job.sums[thread]
    for row in share_of(len(job.squares), 8 * _CLAIM, job.claimed):
        for column, at, length in runs_of(job.matrix, row):
            into, run = sums[column & (SEGMENT - 1) :], job.matrix.values[at:]
            for step in range(length):
                into[step] += np.float64(run[step]) * np.float64(run[step])
        lanes = load(sums, 0)
        for at in range(LANES, SEGMENT, LANES):
            lanes += load(sums, at)
        job.squares[row] = total(lanes)
        sums[:] = 0


def row_squares(matrix: BlockMatrix, threads: int | None) -> np.ndarray:
    """Each row's |x|², in float64."""
    threads = resolve_threads(threads, len(matrix.values) // VALUES_PER_THREAD)
    sums, squares = np.zeros((threads, SEGMENT)), np.empty(len(matrix))
    _square_rows(_Squaring(matrix.arrays, sums, squares, np.zeros(1, np.int64)), threads)
    return squares


class _Adding(NamedTuple):
    """A *share* is one row, times a weight, that goes to one kind's columns of a mean row."""

    matrix: BlockArrays
    cuts: np.ndarray  # the shares of each structure
    rows: np.ndarray
    weights: np.ndarray
    first_places: np.ndarray  # per share, an index into `places`
    places: np.ndarray  # in `out`, for each block of each share
    out: np.ndarray
    claimed: np.ndarray


@parallel
def _add_shares(job: _Adding, thread: int) -> None:
    matrix = job.matrix
    for structure in share_of(len(job.cuts) - 1, _CLAIM, job.claimed):
        for share in range(job.cuts[structure], job.cuts[structure + 1]):
            row, weight = job.rows[share], job.weights[share]
            at, first = matrix.value_offsets[row], matrix.block_offsets[row]
            for held in range(first, matrix.block_offsets[row + 1]):
                block = matrix.blocks[held]
                length = matrix.edges[block + 1] - matrix.edges[block]
                into = job.out[job.places[job.first_places[share] + held - first] :]
                run = matrix.values[at:]
                for step in range(length):
                    into[step] += weight * run[step]
                at += length


def _means(
    setup: Setup, loaded: Loaded, squares: np.ndarray, unit_rows: bool, likeness: np.ndarray
) -> Table:
    """Each row counts for every kind of atom, by its `likeness` to that kind."""
    matrix, sizes = loaded.matrix, np.diff(loaded.offsets)
    columns = matrix.shape[1] + 1
    shape = len(sizes), len(likeness) * columns
    rows, kinds = np.nonzero(likeness[loaded.kinds])
    owners = np.repeat(np.arange(len(sizes)), sizes)[rows]
    weights = likeness[loaded.kinds[rows], kinds] / sizes[owners]
    blank = (squares[rows] == 0) & unit_rows
    if unit_rows:
        weights /= np.sqrt(np.where(blank, 1, squares[rows]))

    # Where each block of each share, and then each all-zero row, goes in the flat dense table.
    origins = owners * shape[1] + kinds * columns
    held, first_places = rows_of(matrix.block_offsets, rows)
    blocks = matrix.blocks[held]
    starts = np.repeat(origins, np.diff(first_places)) + matrix.edges[blocks]
    places = np.concatenate([starts, origins[blank] + columns - 1])
    size = shape[0] * shape[1]
    if shape[1] > NARROW:
        lengths = np.concatenate([np.diff(matrix.edges)[blocks], np.ones(blank.sum(), int)])
        used, first, inverse = np.unique(places, return_index=True, return_inverse=True)
        kept = offsets_from(lengths[first])
        places, size = kept[inverse], kept[-1]

    out, cuts = np.zeros(size), np.searchsorted(rows, loaded.offsets)
    shares = cuts, np.ascontiguousarray(rows), weights, first_places, places
    threads = resolve_threads(setup.threads, len(matrix.values) // VALUES_PER_THREAD)
    _add_shares(_Adding(matrix.arrays, *shares, out, np.zeros(1, np.int64)), threads)
    np.add.at(out, places[len(starts) :], weights[blank])
    out = out.astype(setup.dtype, copy=False)
    if shape[1] <= NARROW:
        return out.reshape(shape)
    return _from_entries(out, np.arange(size) + np.repeat(used - kept[:-1], np.diff(kept)), shape)


def _from_entries(values: np.ndarray, places: np.ndarray, shape: tuple[int, int]) -> Table:
    from scipy.sparse import csr_array

    cuts = np.searchsorted(places, np.arange(shape[0] + 1) * shape[1])
    table = csr_array((values, places % shape[1], cuts), shape)
    table.eliminate_zeros()
    return table.toarray() if table.nnz > _DENSE_SHARE * shape[0] * shape[1] else table


def _nbytes(table: Table) -> int:
    return (
        table.nbytes if isinstance(table, np.ndarray) else table.data.nbytes + table.indices.nbytes
    )


def _dense(table: Table) -> np.ndarray:
    return table if isinstance(table, np.ndarray) else table.toarray()


def _row_products(xs: Table, ys: Table) -> np.ndarray:
    if isinstance(xs, np.ndarray) and isinstance(ys, np.ndarray):
        return np.einsum("ij,ij->i", xs, ys, dtype=float)
    return (xs * ys).sum(axis=1, dtype=float)


@dataclass(frozen=True)
class MeanRows:
    setup: Setup
    tables: Sequence[Table]  # the means, and then those times the likeness of unlike elements

    @classmethod
    def of(cls, setup: Setup, rows: Loaded, squares: np.ndarray, unit_rows: bool) -> MeanRows:
        mixtures = [np.eye(len(setup.species))]
        if setup.species.mixes:
            mixtures.append(setup.species.likeness)
        return cls(setup, [_means(setup, rows, squares, unit_rows, each) for each in mixtures])

    @property
    def means(self) -> Table:
        return self.tables[0]

    @property
    def nbytes(self) -> int:
        return sum(map(_nbytes, self.tables))

    @staticmethod
    def join(parts: Iterator[MeanRows], count: int, limit: int) -> MeanRows | None:
        """All `count` structures, or None if the first part shows them to pass `limit` bytes."""
        from scipy.sparse import csr_array, vstack

        first = next(parts)
        if first.nbytes * count > limit * first.means.shape[0]:
            return None
        pieces = (part.tables for part in chain([first], parts))
        if not isinstance(first.means, np.ndarray):
            each = zip(*pieces, strict=True)
            return MeanRows(first.setup, [vstack(list(map(csr_array, own)), "csr") for own in each])
        # Filling in place spares a second copy of them all.
        whole = np.empty((len(first.tables), count, first.means.shape[1]), first.means.dtype)
        done = 0
        for tables in pieces:
            rows = slice(done, done + tables[0].shape[0])
            done = rows.stop
            for into, table in zip(whole, tables, strict=True):
                into[rows] = _dense(table)
        return MeanRows(first.setup, list(whole))

    def __getitem__(self, chosen: Selection) -> MeanRows:
        return MeanRows(self.setup, [table[chosen] for table in self.tables])

    def against(self, other: MeanRows, upper: bool) -> np.ndarray:
        with blas_threads(self.setup.threads):
            return _dense(self.means @ other.tables[-1].T)

    def pairs(self, other: MeanRows, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        out = np.empty(len(i))
        step = 1 + _GATHERED_VALUES * self.means.shape[0] // (self.means.size + 1)
        for at in range(0, len(i), step):
            some = slice(at, at + step)
            out[some] = _row_products(self.means[i[some]], other.tables[-1][j[some]])
        return out
