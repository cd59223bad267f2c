"""The local similarities of a tile of atoms, as one matrix product that skips zero columns.

BLAS cannot skip the zero blocks that make up most of an ACSF row, cannot sum |x − y|, and rounds
an entry differently depending on where it falls in a tile. Here each entry is summed in column
order, so a kernel matrix has the same bits however it is tiled or sharded.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..runtime.jit import jit
from ..runtime.parallel import parallel, share_of
from ..runtime.scratch import aligned_zeros, frozen
from ..simd.masks import lowest_bit
from ..simd.maths import lane_max, sqrt, where
from ..simd.memory import broadcast, lane, load, scalar_loader, store, width
from ..simd.vectors import VECTOR_BYTES, Vec, traced, width_of
from .metrics import Metric

# The sums of this many rows, by this many vectors, fill three quarters of the registers.
ROWS, PANELS = VECTOR_BYTES // 8, 3
_BAND = 64  # rows that stay in the cache while all columns pass
_CLAIM = 8

_load_rows = scalar_loader(ROWS)


class Packed(NamedTuple):
    """Rows in *panels* of one vector's width, so that a column of a panel is one load."""

    panels: np.ndarray  # (panels, columns, lanes)
    masks: np.ndarray  # (panels, words): a bit for each column that is not all zero
    squares: np.ndarray  # per row: |x|², or NaN if it is not finite
    species: np.ndarray  # per row; all zero unless species must match


class Products(NamedTuple):
    metric: Metric
    left: Packed
    right: Packed


@parallel
def _fill_panels(job: tuple[np.ndarray, bool, Packed, np.ndarray], thread: int) -> None:
    values, unit_length, packed, claimed = job
    lanes, columns = packed.panels.shape[2], values.shape[1]
    for index in share_of(len(values), lanes * _CLAIM, claimed):
        row, panel, own = values[index], packed.panels[index // lanes], index % lanes
        for column in range(columns):
            panel[column, np.uint64(own)] = row[column]
        if own == lanes - 1 or index == len(values) - 1:
            _finish_panel(packed, index // lanes, unit_length)


@jit
def _finish_panel(packed: Packed, index: int, unit_length: bool) -> None:
    panel, columns = packed.panels[index], packed.panels.shape[1] - 1
    squares = broadcast(panel, 0)
    for column in range(columns):
        squares += load(panel, (column, 0)) * load(panel, (column, 0))
    store(packed.squares, index * width(panel), squares)
    if unit_length:
        # An extra column makes all-zero rows identical to each other, and unlike any other.
        store(panel, (columns, 0), where(squares > 0, broadcast(panel, 0), 1))
        scale = where(squares > 0, 1 / sqrt(squares), 0)
        for column in range(columns):
            store(panel, (column, 0), load(panel, (column, 0)) * scale)
    for column in range(columns + 1):
        used = lane(lane_max(abs(load(panel, (column, 0)))), 0) > 0
        packed.masks[index, column >> 6] |= np.int64(used) << (column & 63)


def pack(
    values: np.ndarray, numbers: Any, unit_length: bool, dtype: np.dtype, threads: int
) -> Packed:
    lanes, columns = width_of(dtype), values.shape[1] + 1
    count = math.ceil(len(values) / lanes) + PANELS
    panels = aligned_zeros((count, columns, lanes), dtype)
    per_row = np.zeros((2, count * lanes), dtype)
    packed = Packed(panels, np.zeros((count, math.ceil(columns / 64)), np.int64), *per_row)
    packed.species[: len(values)] = numbers
    _fill_panels((frozen(values), unit_length, packed, np.zeros(1, np.int64)), threads)
    return packed


@traced
def _zero_sums(like: Vec) -> Any:
    return ((like.like(0),) * PANELS,) * ROWS


@traced
def _add_terms(term: Any, sums: Any, xs: Any, ys: Any) -> Any:
    return tuple(
        tuple(total + term(x, y) for total, y in zip(row, ys, strict=True))
        for row, x in zip(sums, xs, strict=True)
    )


@traced
def _finished(finish: Any, total: Vec, squares: Any, species: Any) -> Vec:
    return where(species[0] == species[1], finish(total, *squares), 0)


@jit
def _block_sums(products: Products, row: int, panel: int) -> Any:
    metric, left, right = products
    own, lane_of_row = row // width(left.panels), row % width(left.panels)
    sums = _zero_sums(broadcast(left.panels, 0))
    for word in range(left.masks.shape[1]):
        ours, theirs = left.masks[own, word], 0
        for j in range(PANELS):
            theirs |= right.masks[panel + j, word]
        columns = ours | theirs if metric.either_column else ours & theirs
        while columns:
            k = 64 * word + lowest_bit(columns)
            columns &= columns - 1
            ys = (
                load(right.panels, (panel, k, 0)),
                load(right.panels, (panel + 1, k, 0)),
                load(right.panels, (panel + 2, k, 0)),
            )
            sums = _add_terms(metric.term, sums, _load_rows(left.panels, (own, k, lane_of_row)), ys)
    return sums


@jit
def _store_block(products: Products, row: int, panel: int, tile: np.ndarray, origin: Any) -> None:
    (metric, left, right), sums = products, _block_sums(products, row, panel)
    for i in range(ROWS):
        for j in range(PANELS):
            at = (panel + j) * width(right.panels)
            squares = left.squares[row + i], load(right.squares, at)
            species = left.species[row + i], load(right.species, at)
            value = _finished(metric.finish, sums[i][j], squares, species)
            store(tile, (row + i - origin[0], at - origin[1]), value)


@jit
def fill_tile(
    products: Products, rows: tuple[int, int], columns: tuple[int, int], tile: np.ndarray
) -> tuple[int, int]:
    """Put the similarities of these rows into `tile`. Returns the rows at its origin."""
    lanes = width(products.left.panels)
    origin = rows[0] - rows[0] % ROWS, columns[0] - columns[0] % lanes
    for band in range(origin[0], rows[1], _BAND):
        for panel in range(columns[0] // lanes, (columns[1] + lanes - 1) // lanes, PANELS):
            for row in range(band, min(band + _BAND, rows[1]), ROWS):
                _store_block(products, row, panel, tile, origin)
    return origin
