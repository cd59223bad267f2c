"""Runs a loop that drafts sparse rows, some structures at a time, and gathers a `BlockMatrix`."""

from collections.abc import Callable

import numpy as np

from ..data.blocks import BLOCK_NUMBER, BlockArrays, BlockMatrix
from ..data.ragged import spans
from ..neighbors.search import Walk
from ..runtime.scratch import scratch
from .loops.output import ALIGNMENT, DRAFT, LEASE, Drafts, place_drafts

_ROWS_AT_ONCE = 4096  # for each thread: their drafts stay in the cache, and repay a call
_SPACE = 2048 * _ROWS_AT_ONCE  # numbers for each thread; those that stay untouched cost nothing


def no_drafts(dtype: np.dtype) -> Drafts:
    return Drafts(np.empty(0, dtype), np.zeros(1, np.int64), np.empty(0, DRAFT), 0)


class _Growing:
    """A flat array that is filled row by row, and whose length is known only at the end."""

    def __init__(self, dtype: np.dtype, n_rows: int) -> None:
        self.array, self.offsets = np.empty(0, dtype), np.zeros(n_rows + 1, np.int64)

    def make_room(self, rows: slice, counts: np.ndarray) -> None:
        filled, n_rows = self.offsets[rows.start], len(self.offsets) - 1
        ends = self.offsets[rows.start + 1 : rows.stop + 1]
        np.cumsum(counts, out=ends)
        ends += filled
        needed = int(self.offsets[rows.stop])
        if needed > len(self.array):
            # Twice what the rows so far suggest for the rest. Only what gets written is paid for.
            spare = 2 * needed * (n_rows - rows.stop) // rows.stop
            earlier, self.array = self.array, np.empty(needed + spare, self.array.dtype)
            self.array[:filled] = earlier[:filled]

    def trimmed(self) -> np.ndarray:
        self.array.resize(self.offsets[-1], refcheck=False)
        return self.array


def gather_rows(
    walk: Walk, edges: np.ndarray, dtype: np.dtype, run: Callable[[slice, Drafts], None]
) -> BlockMatrix:
    """`run(rows, drafts)` runs the loop on those rows of the walk."""
    values, blocks = _Growing(dtype, walk.n_rows), _Growing(BLOCK_NUMBER, walk.n_rows)
    space = scratch(dtype, walk.threads * _SPACE)
    for span in spans(walk.offsets, walk.threads * _ROWS_AT_ONCE):
        rows = slice(int(walk.offsets[span.start]), int(walk.offsets[span.stop]))
        sizes = np.empty(rows.stop - rows.start, DRAFT)
        drafts = Drafts(space, np.zeros(1, np.int64), sizes, rows.start)
        run(rows, drafts)
        if drafts.leased[0] > len(space):
            # The end of a lease that stays unused is shorter than the row that begins the next.
            needed = (sizes["n_values"] + sizes["n_blocks"] + ALIGNMENT).sum()
            space = np.empty(2 * needed + walk.threads * LEASE, dtype)
            drafts = Drafts(space, np.zeros(1, np.int64), sizes, rows.start)
            run(rows, drafts)
        values.make_room(rows, sizes["n_values"])
        blocks.make_room(rows, sizes["n_blocks"])
        matrix = BlockArrays(edges, blocks.array, blocks.offsets, values.array, values.offsets)
        place_drafts((drafts, matrix, np.zeros(1, np.int64)), walk.threads)
    return BlockMatrix(edges, blocks.trimmed(), blocks.offsets, values.trimmed(), values.offsets)
