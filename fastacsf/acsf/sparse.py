"""Runs a loop that drafts sparse rows, some structures at a time, and gathers a `BlockMatrix`."""

from collections.abc import Callable

import numpy as np

from ..data.blocks import BLOCK_NUMBER, BlockArrays, BlockMatrix
from ..data.ragged import spans
from ..neighbors.search import Walk
from ..runtime.scratch import scratch
from .loops.output import DRAFT, LEASE, Drafts, Space, place_drafts

_ROWS_AT_ONCE = 4096  # for each thread: their drafts stay in the cache, and repay a call
_ROWS_IN_PLACE = 8 * _ROWS_AT_ONCE
_VALUES_PER_ROW, _BLOCKS_PER_ROW = 1024, 64  # room for drafts at first; untouched room is free
_MOST_ROOM_AT_FIRST = 1 << 28


def _drafts(values: np.ndarray, blocks: np.ndarray, rows: slice) -> Drafts:
    spaces = Space(values, np.zeros(1, np.int64)), Space(blocks, np.zeros(1, np.int64))
    return Drafts(*spaces, np.empty(rows.stop - rows.start, DRAFT), rows.start)


def no_drafts(dtype: np.dtype) -> Drafts:
    return _drafts(np.empty(0, dtype), np.empty(0, BLOCK_NUMBER), slice(0, 0))


class _Growing:
    """The values, or the block numbers: filled row by row, to a length known only at the end."""

    def __init__(self, dtype: np.dtype, walk: Walk, per_row: int) -> None:
        self.array, self.offsets = np.empty(0, dtype), np.zeros(walk.n_rows + 1, np.int64)
        self._threads, most_rows = walk.threads, walk.threads * _ROWS_AT_ONCE
        self.space = scratch(dtype, most_rows * per_row + 2 * walk.threads * LEASE)
        # One call takes a whole structure, and too little space would have it walked twice.
        if walk.n_rows > most_rows:
            room = min(np.diff(walk.offsets).max() * per_row, _MOST_ROOM_AT_FIRST)
            self._provide(room + 2 * walk.threads * LEASE)

    def _provide(self, needed: int) -> None:
        if needed > len(self.space):
            self.space = np.empty(needed, self.space.dtype)

    def rest(self, rows: slice) -> np.ndarray:
        return self.array[self.offsets[rows.start] :]

    def note(self, rows: slice, drafted: np.ndarray) -> None:
        ends = self.offsets[rows.start + 1 : rows.stop + 1]
        np.cumsum(drafted["stop"] - drafted["start"], out=ends)
        ends += self.offsets[rows.start]

    def make_room(self, rows: slice) -> None:
        filled, needed = self.offsets[rows.start], int(self.offsets[rows.stop])
        if needed > len(self.array):
            # Twice what the rows so far suggest for the rest. Only what gets written is paid for.
            spare = 2 * needed * (len(self.offsets) - 1 - rows.stop) // rows.stop
            earlier, self.array = self.array, np.empty(needed + spare, self.array.dtype)
            self.array[:filled] = earlier[:filled]

    def widen_space(self, rows: slice) -> None:
        # The end of a lease that stays unused is shorter than the row that begins the next.
        drafted = self.offsets[rows.stop] - self.offsets[rows.start]
        self._provide(2 * drafted + self._threads * LEASE)

    def trimmed(self) -> np.ndarray:
        self.array.resize(self.offsets[-1], refcheck=False)
        return self.array


def _calls(walk: Walk) -> list[slice]:
    """The rows of each call. The first is short, and tells how much room the others will need."""
    cuts = spans(walk.offsets, walk.threads * _ROWS_AT_ONCE)
    if walk.is_sequential and cuts:
        cuts[1:] = spans(walk.offsets, _ROWS_IN_PLACE, cuts[0].stop)
    return [slice(int(walk.offsets[cut.start]), int(walk.offsets[cut.stop])) for cut in cuts]


def gather_rows(
    walk: Walk, edges: np.ndarray, dtype: np.dtype, run: Callable[[slice, Drafts], None]
) -> BlockMatrix:
    """`run(rows, drafts)` runs the loop on those rows of the walk."""
    values = _Growing(dtype, walk, min(_VALUES_PER_ROW, edges[-1]))
    blocks = _Growing(BLOCK_NUMBER, walk, min(_BLOCKS_PER_ROW, len(edges)))

    def fit(rows: slice, drafts: Drafts) -> bool:
        run(rows, drafts)
        values.note(rows, drafts.rows["values"])
        blocks.note(rows, drafts.rows["blocks"])
        return all(space.leased[0] <= len(space.array) for space in (drafts.values, drafts.blocks))

    for rows in _calls(walk):
        in_place = _drafts(values.rest(rows), blocks.rest(rows), rows)
        if walk.is_sequential and len(in_place.values.array) and fit(rows, in_place):
            continue
        while not fit(rows, drafts := _drafts(values.space, blocks.space, rows)):
            values.widen_space(rows)
            blocks.widen_space(rows)
        values.make_room(rows)
        blocks.make_room(rows)
        matrix = BlockArrays(edges, blocks.array, blocks.offsets, values.array, values.offsets)
        place_drafts((drafts, matrix, np.zeros(1, np.int64)), walk.threads)
    return BlockMatrix(edges, blocks.trimmed(), blocks.offsets, values.trimmed(), values.offsets)
