"""Rows rearranged for the product, in memory that follows the columns in use.

A *panel* is as many rows as a vector has lanes, so that one of its columns is one load. A *segment*
is 64 consecutive columns of a panel, with a bit for each that is not all zero. Only the segments
that hold something are stored, whether the rows came dense or sparse.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..data.blocks import BlockArrays, BlockMatrix
from ..runtime.jit import Int, jit
from ..runtime.parallel import parallel, share_of
from ..runtime.scratch import aligned_zeros
from ..simd.masks import bits_of, count_bits
from ..simd.maths import sqrt, where
from ..simd.memory import broadcast, load, store, width
from ..simd.vectors import width_of

SEGMENT = 64  # the bits of a whole number
PANELS = 3  # that the product reads at a time, so that many spare ones follow the last
NO_ROW = -1
_CLAIM = 8


class Packed(NamedTuple):
    """A *stretch* is 64 consecutive segments of a panel. Segment 0 stands for all those absent."""

    segments: np.ndarray  # (segments, columns, lanes)
    columns_used: np.ndarray  # per segment, as bits
    segments_held: np.ndarray  # (panels, stretches), as bits
    first_segment: np.ndarray  # (panels, stretches)
    squares: np.ndarray  # per lane of a panel: |x|², which is not finite if the row is not
    kinds: np.ndarray  # per lane of a panel: the kind of atom
    likeness: np.ndarray  # (kinds, lanes of all panels): how alike that kind and this atom are


class _Survey(NamedTuple):
    matrix: BlockArrays
    sources: np.ndarray  # (panels, lanes): the row of the matrix in each lane, or NO_ROW
    segments_held: np.ndarray
    claimed: np.ndarray


class _Filling(NamedTuple):
    matrix: BlockArrays
    sources: np.ndarray
    unit_rows: bool
    packed: Packed
    claimed: np.ndarray


@jit
def runs_of(matrix: BlockArrays, row: int) -> Iterator[tuple[int, int, int]]:
    """The first column, place in `values` and length of each run of a row within one segment."""
    at = matrix.value_offsets[row]
    for held in range(matrix.block_offsets[row], matrix.block_offsets[row + 1]):
        block = matrix.blocks[held]
        column, stop = matrix.edges[block], matrix.edges[block + 1]
        while column < stop:
            length = min(stop - column, SEGMENT - (column & (SEGMENT - 1)))
            yield column, at, length
            column, at = column + length, at + length


@jit
def segment_of(packed: Packed, panel: int, stretch: int, bit: int) -> Int:
    held = packed.segments_held[np.uint64(panel), np.uint64(stretch)]
    first = packed.first_segment[np.uint64(panel), np.uint64(stretch)]
    index = first + count_bits(held & ((1 << bit) - 1)) if (held >> bit) & 1 else 0
    return np.uint64(index)


@jit
def _stretch_and_bit(column: int) -> tuple[int, int]:
    return column >> 12, (column >> 6) & 63


@jit
def _any_nonzero(values: np.ndarray, at: int, length: int) -> bool:
    found, whole = 0, length & -width(values)
    for step in range(0, whole, width(values)):
        found |= ~bits_of(load(values, at + step) == 0) & ((1 << width(values)) - 1)
    for step in range(whole, length):
        found |= values[np.uint64(at + step)] != 0
    return found != 0


@parallel
def _find_segments(job: _Survey, thread: int) -> None:
    for panel in share_of(len(job.sources), _CLAIM, job.claimed):
        held = job.segments_held[panel]
        for row in job.sources[panel]:
            if row != NO_ROW:
                for column, at, length in runs_of(job.matrix, row):
                    stretch, bit = _stretch_and_bit(column)
                    known = (held[stretch] >> bit) & 1
                    if not known and _any_nonzero(job.matrix.values, at, length):
                        held[stretch] |= 1 << bit


@jit
def _copy_row(matrix: BlockArrays, row: int, packed: Packed, panel: int, lane: Int) -> None:
    for column, at, length in runs_of(matrix, row):
        stretch, bit = _stretch_and_bit(column)
        index = segment_of(packed, panel, stretch, bit)
        if index != 0:
            into, run = packed.segments[index, column & (SEGMENT - 1) :], matrix.values[at:]
            lanes = width(run)
            for start in range(0, length & -lanes, lanes):
                if _any_nonzero(run, start, lanes):
                    for step in range(lanes):
                        into[np.uint64(start + step), lane] = run[np.uint64(start + step)]
            for step in range(length & -lanes, length):
                into[np.uint64(step), lane] = run[np.uint64(step)]


@jit
def _finish_panel(packed: Packed, panel: int, unit_rows: bool) -> None:
    segments, columns = packed.segments, min(SEGMENT, packed.segments.shape[1])
    own = range(packed.first_segment[panel, 0], packed.first_segment[panel + 1, 0])
    squares = broadcast(segments, 0)
    for index in own:
        for column in range(columns):
            squares += load(segments, (index, column, 0)) * load(segments, (index, column, 0))
    store(packed.squares, panel * width(segments), squares)
    scale = where(squares > 0, 1 / sqrt(squares), 0) if unit_rows else broadcast(segments, 1)
    for index in own:
        used = 0
        for column in range(columns):
            values = load(segments, (index, column, 0)) * scale
            store(segments, (index, column, 0), values)
            used |= int(bits_of(abs(values) > 0) != 0) << column
        packed.columns_used[index] = used


@parallel
def _fill_panels(job: _Filling, thread: int) -> None:
    for panel in share_of(len(job.sources) - PANELS, _CLAIM, job.claimed):
        for lane in range(job.sources.shape[1]):
            if job.sources[panel, lane] != NO_ROW:
                _copy_row(job.matrix, job.sources[panel, lane], job.packed, panel, np.uint64(lane))
        _finish_panel(job.packed, panel, job.unit_rows)


def pack(
    matrix: BlockMatrix,
    places: np.ndarray,
    kinds: np.ndarray,
    likeness: np.ndarray,
    unit_rows: bool,
    threads: int,
) -> Packed:
    """Put each row at its place among the lanes of all panels. `likeness` gives the dtype."""
    dtype, columns, arrays = likeness.dtype, matrix.shape[1], matrix.arrays
    lanes = width_of(dtype)
    sources = np.full((places[-1] // lanes + 1 + PANELS, lanes), NO_ROW)
    sources.flat[places] = np.arange(len(places))
    held = np.zeros((len(sources), math.ceil(columns / SEGMENT**2)), np.int64)
    _find_segments(_Survey(arrays, sources, held, np.zeros(1, np.int64)), threads)

    counts = np.bitwise_count(held.view(np.uint64)).astype(np.int64)
    first, total = 1 + counts.cumsum().reshape(held.shape) - counts, 1 + int(counts.sum())
    # One column more than is needed keeps the segments in different sets of the cache.
    segments = aligned_zeros((total, min(columns, SEGMENT + 1), lanes), dtype)
    lane_kinds = np.zeros(sources.size, np.int64)
    lane_kinds[places] = kinds
    per_lane = np.zeros(sources.size, dtype), lane_kinds, likeness.take(lane_kinds, axis=1)
    packed = Packed(segments, np.zeros(total, np.int64), held, first, *per_lane)
    _fill_panels(_Filling(arrays, sources, unit_rows, packed, np.zeros(1, np.int64)), threads)
    return packed
