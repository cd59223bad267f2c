"""The local similarities of many atoms, as one matrix product that skips zero columns.

BLAS cannot skip the zero blocks that make up most of an ACSF row, cannot sum |x − y|, and rounds
an entry differently depending on where it falls. Here each entry is summed in column order, so a
kernel has the same bits however its pairs are listed, batched or sharded.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from ..runtime.jit import jit
from ..runtime.parallel import parallel, share_of
from ..simd.masks import lowest_bit
from ..simd.maths import where
from ..simd.memory import broadcast, load, scalar_loader, store, width
from ..simd.vectors import VECTOR_BYTES, Vec, traced
from .formulas import Finish, Formula, Summand
from .panels import PANELS, Packed, segment_of

# A tile of this many rows, by `PANELS` vectors, fills three quarters of the registers.
ROWS = VECTOR_BYTES // 8
_BAND = 64  # rows that stay in the cache while all columns pass

Sums: TypeAlias = tuple[tuple[Vec, ...], ...]
Interval: TypeAlias = tuple[int, int]

_load_rows = scalar_loader(ROWS)


class Products(NamedTuple):
    formula: Formula
    left: Packed
    right: Packed


@traced
def _zero_sums(like: Vec) -> Sums:
    return ((like.like(0),) * PANELS,) * ROWS


@traced
def _add_terms(term: Summand, sums: Sums, xs: tuple[Vec, ...], ys: tuple[Vec, ...]) -> Sums:
    return tuple(
        tuple(total + term(x, y) for total, y in zip(row, ys, strict=True))
        for row, x in zip(sums, xs, strict=True)
    )


@traced
def _finished(finish: Finish, total: Vec, squares: tuple[Vec, Vec], likeness: Vec) -> Vec:
    return where(likeness > 0, finish(total, *squares) * likeness, 0)


@jit
def _needed(formula: Formula, ours: int, theirs: int) -> int:
    """Of two sets of bits for what is not zero, where the term can be non-zero."""
    return ours | theirs if formula.of_gaps else ours & theirs


@jit
def _tile_sums(products: Products, row: int, panel: int) -> Sums:
    formula, left, right = products
    own, lane = row // width(left.segments), row % width(left.segments)
    sums = _zero_sums(broadcast(left.segments, 0))
    for stretch in range(left.segments_held.shape[1]):
        theirs = 0
        for j in range(PANELS):
            theirs |= right.segments_held[panel + j, stretch]
        segments = _needed(formula, left.segments_held[own, stretch], theirs)
        while segments:
            bit = lowest_bit(segments)
            segments &= segments - 1
            x = segment_of(left, own, stretch, bit)
            y0 = segment_of(right, panel, stretch, bit)
            y1 = segment_of(right, panel + 1, stretch, bit)
            y2 = segment_of(right, panel + 2, stretch, bit)
            theirs = right.columns_used[y0] | right.columns_used[y1] | right.columns_used[y2]
            columns = _needed(formula, left.columns_used[x], theirs)
            while columns:
                k = lowest_bit(columns)
                columns &= columns - 1
                ys = (
                    load(right.segments, (y0, k, 0)),
                    load(right.segments, (y1, k, 0)),
                    load(right.segments, (y2, k, 0)),
                )
                sums = _add_terms(formula.term, sums, _load_rows(left.segments, (x, k, lane)), ys)
    return sums


@jit
def _store_tile(
    products: Products, row: int, panel: int, out: np.ndarray, origin: tuple[int, int]
) -> None:
    (formula, left, right), sums = products, _tile_sums(products, row, panel)
    for i in range(ROWS):
        for j in range(PANELS):
            at = (panel + j) * width(right.segments)
            squares = left.squares[row + i], load(right.squares, at)
            likeness = load(right.likeness, (left.kinds[row + i], at))
            value = _finished(formula.finish, sums[i][j], squares, likeness)
            store(out, (row + i - origin[0], at - origin[1]), value)


@jit
def fill_similarities(
    products: Products, rows: Interval, columns: Interval, out: np.ndarray
) -> tuple[int, int]:
    """Put the similarities of these rows into `out`. Returns the two rows at its origin."""
    lanes = width(products.left.segments)
    origin = rows[0] - rows[0] % ROWS, columns[0] - columns[0] % lanes
    for band in range(origin[0], rows[1], _BAND):
        for panel in range(columns[0] // lanes, (columns[1] + lanes - 1) // lanes, PANELS):
            for row in range(band, min(band + _BAND, rows[1]), ROWS):
                _store_tile(products, row, panel, out, origin)
    return origin


class _Whole(NamedTuple):
    products: Products
    rows: int
    columns: int
    out: np.ndarray
    claimed: np.ndarray


@parallel
def _fill_bands(job: _Whole, thread: int) -> None:
    for band in share_of((job.rows + _BAND - 1) // _BAND, 1, job.claimed):
        rows = band * _BAND, min((band + 1) * _BAND, job.rows)
        fill_similarities(job.products, rows, (0, job.columns), job.out[rows[0] :])


def similarities(products: Products, rows: int, columns: int, threads: int) -> np.ndarray:
    """Of the first `rows` lanes of the left panels, against the first `columns` of the right."""
    out = np.empty((rows + ROWS, columns + PANELS * products.right.segments.shape[2]))
    _fill_bands(_Whole(products, rows, columns, out, np.zeros(1, np.int64)), threads)
    return out[:rows, :columns]
