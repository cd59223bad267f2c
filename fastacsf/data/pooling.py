"""Each structure's rows as one row: their sum or their mean, over all atoms or by element."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..runtime.jit import jit
from ..runtime.parallel import parallel, share_of
from ..runtime.scratch import frozen
from ..runtime.threads import resolve_threads
from ..simd.masks import lowest_bit
from .blocks import BLOCK_NUMBER, BlockArrays, BlockMatrix
from .elements import SYMBOLS, atomic_number
from .ragged import offsets_from, places

POOLS = ("sum", "mean")

ROWS_IN_ONE_SUM = 256
"""A structure that is cut into pieces at multiples of this keeps the bits of its sum."""

_CLAIM = 8
_VALUES_PER_THREAD = 1 << 18


class _Summands(NamedTuple):
    """Block b of a row in slot s goes to block s × (blocks of a row) + b of its structure's sum."""

    matrix: BlockArrays
    offsets: np.ndarray  # cut the rows into structures
    slots: np.ndarray  # per row
    sum_edges: np.ndarray
    marks: np.ndarray  # per thread: a bit for each block of a sum
    places: np.ndarray  # per thread: where each marked block of the current sum starts


@jit
def _sum_block(job: _Summands, row: int, held: int) -> int:
    return job.slots[row] * (len(job.matrix.edges) - 1) + np.int64(job.matrix.blocks[held])


@jit
def _lay_out(job: _Summands, structure: int, thread: int, listed: np.ndarray) -> tuple[int, int]:
    """Place the blocks of a sum, listing as many as fit. Returns their number and total width."""
    marks, block_offsets = job.marks[thread], job.matrix.block_offsets
    for row in range(job.offsets[structure], job.offsets[structure + 1]):
        for held in range(block_offsets[row], block_offsets[row + 1]):
            block = _sum_block(job, row, held)
            marks[block >> 6] |= 1 << (block & 63)
    count = width = 0
    for word in range(len(marks)):
        while marks[word]:
            block = 64 * word + lowest_bit(marks[word])
            marks[word] &= marks[word] - 1
            job.places[thread, block] = width
            if count < len(listed):
                listed[count] = block
            count, width = count + 1, width + job.sum_edges[block + 1] - job.sum_edges[block]
    return count, width


@parallel
def _measure_sums(task: tuple[_Summands, np.ndarray, np.ndarray], thread: int) -> None:
    job, sizes, claimed = task  # for each structure, its sum's blocks and values
    for structure in share_of(sizes.shape[1], _CLAIM, claimed):
        sizes[0, structure], sizes[1, structure] = _lay_out(job, structure, thread, claimed[:0])


@parallel
def _fill_sums(task: tuple[_Summands, BlockArrays, np.ndarray], thread: int) -> None:
    job, sums, claimed = task
    matrix = job.matrix
    for structure in share_of(len(job.offsets) - 1, _CLAIM, claimed):
        _lay_out(job, structure, thread, sums.blocks[sums.block_offsets[structure] :])
        total = sums.values[sums.value_offsets[structure] :]
        for row in range(job.offsets[structure], job.offsets[structure + 1]):
            source = matrix.values[matrix.value_offsets[row] :]
            for held in range(matrix.block_offsets[row], matrix.block_offsets[row + 1]):
                block = _sum_block(job, row, held)
                width = job.sum_edges[block + 1] - job.sum_edges[block]
                target = total[job.places[thread, block] :]
                for column in range(width):
                    target[column] += source[column]
                source = source[width:]


def _add_rows(
    matrix: BlockMatrix, offsets: np.ndarray, slots: np.ndarray, n_slots: int, threads: int | None
) -> BlockMatrix:
    """The float64 sum of each structure's rows, always in their order, slot beside slot."""
    threads = resolve_threads(threads, len(matrix.values) // _VALUES_PER_THREAD)
    edges = offsets_from(np.tile(np.diff(matrix.edges), n_slots))
    marks = np.zeros((threads, len(edges) // 64 + 8), np.int64)  # no two share a cache line
    places = np.empty((threads, len(edges) + 8), np.int64)
    job = _Summands(matrix.arrays, frozen(offsets, np.int64), slots, edges, marks, places)
    sizes = np.empty((2, len(offsets) - 1), np.int64)
    _measure_sums((job, sizes, np.zeros(1, np.int64)), threads)
    block_offsets, value_offsets = map(offsets_from, sizes)
    blocks, values = np.empty(block_offsets[-1], BLOCK_NUMBER), np.zeros(value_offsets[-1])
    sums = BlockArrays(edges, blocks, block_offsets, values, value_offsets)
    _fill_sums((job, sums, np.zeros(1, np.int64)), threads)
    return BlockMatrix(*sums)


class Pooling(NamedTuple):
    """With `species`, each of those central elements is pooled into columns of its own."""

    how: str
    species: tuple[str, ...] = ()

    @property
    def n_slots(self) -> int:
        """How many rows' worth of columns a pooled row has."""
        return len(self.species) or 1

    def __str__(self) -> str:
        return f"{self.how} for each element" if self.species else self.how

    def column_names(self, names: Iterable[str]) -> tuple[str, ...]:
        prefixes = [f"{self.how} over {symbol}: " for symbol in self.species] or [""]
        listed = list(names)
        return tuple(prefix + name for prefix in prefixes for name in listed)

    def _slots(self, numbers: np.ndarray | None, rows: int) -> np.ndarray:
        if not self.species:
            return np.zeros(rows, np.int64)
        if numbers is None:
            raise InputError("pooling by element needs each row's atomic number")
        slot_of = np.full(len(SYMBOLS), -1)
        slot_of[[atomic_number(symbol) for symbol in self.species]] = range(len(self.species))
        return slot_of[numbers]

    def apply(
        self,
        pieces: Iterable[tuple[BlockMatrix, np.ndarray]],
        offsets: np.ndarray,
        numbers: np.ndarray | None,
        threads: int | None,
    ) -> BlockMatrix:
        """One row for each structure of a batch. An empty structure gets a row of zeros.

        The batch's rows come in consecutive `pieces`, each with the offsets that cut it into all
        of the batch's structures. `offsets` and `numbers` are those of the whole batch.
        """
        slots, partial_sums, owners, done = self._slots(numbers, offsets[-1]), [], [], 0
        for matrix, cuts in pieces:
            own, done = slots[done : done + len(matrix)], done + len(matrix)
            lengths = np.diff(cuts)
            # Threads share out a large structure's rows, in sums whose bounds never depend on them.
            shares = offsets_from(-(-lengths // ROWS_IN_ONE_SUM))
            owners.append(np.repeat(np.arange(len(lengths)), np.diff(shares)))
            starts = np.append(cuts[owners[-1]] + ROWS_IN_ONE_SUM * places(shares), cuts[-1])
            partial_sums.append(_add_rows(matrix, starts, own, self.n_slots, threads))
            dtype = np.result_type(matrix.dtype, np.float32)
        sums = BlockMatrix.concatenate(partial_sums)
        counts = np.bincount(np.concatenate(owners), minlength=len(offsets) - 1)
        if (counts != 1).any():
            sums = _add_rows(sums, offsets_from(counts), np.zeros(len(sums), np.int64), 1, threads)
        values = sums.values
        if self.how == "mean":
            values /= self._rows_behind(sums, offsets, slots)
        return replace(sums, values=values.astype(dtype, copy=False))

    def _rows_behind(self, sums: BlockMatrix, offsets: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """For each value of the sums, the number of rows in its structure and slot."""
        firsts = self.n_slots * np.arange(len(sums))
        members = np.bincount(np.repeat(firsts, np.diff(offsets)) + slots)
        slot_of_block = sums.blocks // ((len(sums.edges) - 1) // self.n_slots)
        counts = members[np.repeat(firsts, np.diff(sums.block_offsets)) + slot_of_block]
        return np.repeat(counts, np.diff(sums.edges)[sums.blocks])
