"""Where a loop puts one row for each centre: into a dense array, or as a draft of its blocks.

A sparse row's place in the result depends on all rows before it, and counting those first would
take a second walk. So each thread drafts its rows wherever there is room, and they are then copied
into place while they are still in the cache. One thread's drafts lie end to end, so if it visits
the rows in order, it can draft them in the result itself.
"""

from typing import NamedTuple

import numpy as np

from ...data.blocks import BlockArrays
from ...neighbors.walk import Search
from ...runtime.jit import Record, jit
from ...runtime.parallel import parallel, share_of
from ...runtime.pointers import fetch_add
from ...runtime.scratch import record
from ...simd.memory import prefetch
from ..plan.footprint import Footprint
from .held import HELD, Row, find_blocks, is_sparse

LEASE = 1 << 14
"""How many numbers of a space a thread takes at once, unless one row needs more."""

_CLAIM = 256
_PREFETCHED = 320  # values
_RANGE = np.dtype([("start", "i8"), ("stop", "i8")], align=True)

DRAFT = np.dtype([("values", _RANGE), ("blocks", _RANGE)], align=True)
WRITER = record(free=DRAFT, held=HELD)


class Space(NamedTuple):
    array: np.ndarray
    leased: np.ndarray  # a counter that the threads share


class Drafts(NamedTuple):
    """A row that ends past either space is measured, but not computed."""

    values: Space
    blocks: Space
    rows: np.ndarray  # a `DRAFT` for each row from `first_row` on
    first_row: int


class Output(NamedTuple):
    footprint: Footprint
    dense: np.ndarray  # empty if the rows are sparse
    drafts: Drafts  # empty if they are dense


@jit
def begin_output(writer: Record) -> None:
    free = writer.free
    free.values.start = free.values.stop = free.blocks.start = free.blocks.stop = 0


@jit
def _take(space: Space, free: Record, size: int, taken: Record) -> bool:
    """Take from the thread's `free` range. False if what is `taken` lies past the space."""
    if free.start + size > free.stop:
        lease = fetch_add(space.leased, 0, max(size, LEASE))
        if lease != free.stop:
            free.start = lease
        free.stop = lease + max(size, LEASE)
    taken.start, taken.stop = free.start, free.start + size
    free.start += size
    return taken.stop <= len(space.array)


@jit
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@jit
def _draft(drafts: Drafts, writer: Record, row: int) -> tuple[int, int]:
    """Store the held blocks. Returns the start and stop of the row's values."""
    held, draft, space = writer.held, drafts.rows[row - drafts.first_row], drafts.values.array
    values_fit = _take(drafts.values, writer.free.values, held.width, draft.values)
    blocks_fit = _take(drafts.blocks, writer.free.blocks, held.count, draft.blocks)
    if not (values_fit and blocks_fit):
        return 0, 0
    _copy(held.blocks[: held.count], drafts.blocks.array[draft.blocks.start :])
    # The next row most likely follows this one, and is about as long.
    start, stop = draft.values.start, draft.values.stop
    for at in range(stop, min(stop + _PREFETCHED, len(space)), 64 // space.itemsize):
        prefetch(space, at)
    return start, stop


@jit
def open_row(search: Search, out: Output, walker: Record, writer: Record) -> Row:
    """The centre's row, all zero. If it has no values, the loop must skip the centre."""
    if is_sparse(out.footprint):
        find_blocks(search, out.footprint, walker, range(walker.neighbors.runs), 0.0, writer.held)
        start, stop = _draft(out.drafts, writer, walker.row)
        values = out.drafts.values.array[start:stop]
    else:
        values = out.dense[walker.row]
    values[:] = 0
    return Row(values, out.footprint.block_of, writer.held.skipped)


@parallel
def place_drafts(job: tuple[Drafts, BlockArrays, np.ndarray], thread: int) -> None:
    drafts, matrix, claimed = job
    for index in share_of(len(drafts.rows), _CLAIM, claimed):
        draft, row = drafts.rows[index], drafts.first_row + index
        values = drafts.values.array[draft.values.start : draft.values.stop]
        blocks = drafts.blocks.array[draft.blocks.start : draft.blocks.stop]
        _copy(values, matrix.values[matrix.value_offsets[row] :])
        _copy(blocks, matrix.blocks[matrix.block_offsets[row] :])
