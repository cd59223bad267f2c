"""Where a loop puts one row for each centre: into a dense array, or as a draft of its blocks.

A sparse row's place in the result depends on all rows before it, and counting those first would
take a second walk. So each thread drafts its rows wherever there is room, and they are then copied
into place while they are still in the cache.
"""

from typing import NamedTuple

import numpy as np

from ...data.blocks import BlockArrays
from ...neighbors.walk import Search
from ...runtime.jit import Record, jit
from ...runtime.parallel import parallel, share_of
from ...runtime.pointers import fetch_add
from ...runtime.scratch import record
from ..plan.footprint import Footprint
from .held import HELD, Row, find_blocks, is_sparse

LEASE = 1 << 14
"""How many numbers of the draft space a thread takes at once, unless one row needs more."""

ALIGNMENT = 16
_CLAIM = 256

DRAFT = np.dtype([("start", "i8"), ("n_values", "i8"), ("n_blocks", "i8")], align=True)
WRITER = record(free="i8", lease_end="i8", held=HELD)


class Drafts(NamedTuple):
    """A draft is a row's values, and then the numbers of its blocks, which floats hold exactly."""

    space: np.ndarray
    leased: np.ndarray  # a shared counter; if it ends past the space, some rows were left out
    rows: np.ndarray  # a `DRAFT` for each row from `first_row` on
    first_row: int


class Output(NamedTuple):
    footprint: Footprint
    dense: np.ndarray  # empty if the rows are sparse
    drafts: Drafts  # empty if they are dense


@jit
def begin_output(writer: Record) -> None:
    writer.free = writer.lease_end = 0


@jit
def _draft(drafts: Drafts, writer: Record, row: int) -> tuple[int, int]:
    """The start and stop of the row's values in the space. They are equal if it is full."""
    held, draft = writer.held, drafts.rows[row - drafts.first_row]
    size = (held.width + held.count + ALIGNMENT - 1) & -ALIGNMENT
    if writer.free + size > writer.lease_end:
        writer.free = fetch_add(drafts.leased, 0, max(size, LEASE))
        writer.lease_end = writer.free + max(size, LEASE)
    start, writer.free = writer.free, writer.free + size
    draft.start, draft.n_values, draft.n_blocks = start, held.width, held.count
    if writer.lease_end > len(drafts.space):
        return 0, 0
    for at in range(held.count):
        drafts.space[np.uint64(start + held.width + at)] = held.blocks[at]
    return start, start + held.width


@jit
def open_row(search: Search, out: Output, walker: Record, writer: Record) -> Row:
    """The centre's row, all zero. If it has no values, the loop must skip the centre."""
    if is_sparse(out.footprint):
        find_blocks(search, out.footprint, walker, range(walker.neighbors.runs), 0.0, writer.held)
        start, stop = _draft(out.drafts, writer, walker.row)
        values = out.drafts.space[start:stop]
    else:
        values = out.dense[walker.row]
    values[:] = 0
    return Row(values, out.footprint.block_of, writer.held.skipped)


@jit
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@parallel
def place_drafts(job: tuple[Drafts, BlockArrays, np.ndarray], thread: int) -> None:
    drafts, matrix, claimed = job
    for index in share_of(len(drafts.rows), _CLAIM, claimed):
        draft, row = drafts.rows[index], drafts.first_row + index
        values = drafts.space[draft.start : draft.start + draft.n_values]
        _copy(values, matrix.values[matrix.value_offsets[row] :])
        blocks = matrix.blocks[matrix.block_offsets[row] :]
        for at in range(draft.n_blocks):
            blocks[at] = np.int32(drafts.space[np.uint64(draft.start + draft.n_values + at)])


@parallel
def copy_line(job: tuple[BlockArrays, np.ndarray, int, int, np.ndarray], thread: int) -> None:
    """Make each row of a matrix one of the `n_lines` lines of that row in `values`."""
    matrix, values, line, n_lines, claimed = job
    offsets = matrix.value_offsets
    for row in share_of(len(offsets) - 1, _CLAIM, claimed):
        source = matrix.values[offsets[row] : offsets[row + 1]]
        _copy(source, values[n_lines * offsets[row] + line * len(source) :])
