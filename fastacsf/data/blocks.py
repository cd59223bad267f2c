"""`BlockMatrix`: rows that hold only some blocks of their columns. Dense rows are one block."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..errors import InputError
from ..runtime.parallel import parallel, share_of
from ..runtime.scratch import frozen
from ..runtime.threads import resolve_threads
from . import ragged

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BLOCK_NUMBER = np.dtype(np.uint32)
_CLAIM = 64
_VALUES_PER_THREAD = 1 << 18


class BlockArrays(NamedTuple):
    """A `BlockMatrix` as compiled loops take it. The arrays are read-only."""

    edges: np.ndarray
    blocks: np.ndarray
    block_offsets: np.ndarray
    values: np.ndarray
    value_offsets: np.ndarray


@parallel
def _expand(job: tuple[BlockArrays, np.ndarray, np.ndarray], thread: int) -> None:
    matrix, out, claimed = job
    for row in share_of(len(out), _CLAIM, claimed):
        at = matrix.value_offsets[row]
        for line in range(out.shape[1]):
            for held in range(matrix.block_offsets[row], matrix.block_offsets[row + 1]):
                block = matrix.blocks[held]
                target = out[row, line, matrix.edges[block] : matrix.edges[block + 1]]
                source = matrix.values[at : at + len(target)]
                for column in range(len(target)):
                    target[column] = source[column]
                at += len(target)


@dataclass(frozen=True, eq=False, repr=False)
class BlockMatrix:
    """Block `b` is the columns `edges[b]:edges[b + 1]`. A block that a row lacks is all zero.

    Row `i` holds the blocks `blocks[block_offsets[i]:block_offsets[i + 1]]`, in rising order, and
    their columns lie side by side in `values[value_offsets[i]:value_offsets[i + 1]]`. A row of
    derivatives has the further axes `inner`, and holds one such line for each index into them.
    """

    edges: np.ndarray
    blocks: np.ndarray
    block_offsets: np.ndarray
    values: np.ndarray
    value_offsets: np.ndarray
    inner: tuple[int, ...] = ()

    @classmethod
    def of_dense(cls, values: np.ndarray) -> BlockMatrix:
        """An array of shape (rows, *inner, F) as one block, with no copy if it is C-ordered."""
        steps, size = np.arange(len(values) + 1), math.prod(values.shape[1:])
        edges, blocks = np.array([0, values.shape[-1]]), np.zeros(len(values), BLOCK_NUMBER)
        return cls(edges, blocks, steps, values.reshape(-1), steps * size, values.shape[1:-1])

    @classmethod
    def concatenate(cls, parts: Sequence[BlockMatrix]) -> BlockMatrix:
        """Join matrices of one width. Unless they have the same blocks, the result is dense."""
        if len(parts) == 1:
            return parts[0]
        if not all(np.array_equal(part.edges, parts[0].edges) for part in parts):
            return cls.of_dense(np.concatenate([part.dense() for part in parts]))
        return replace(
            parts[0],
            blocks=np.concatenate([part.blocks for part in parts]),
            block_offsets=ragged.joined([part.block_offsets for part in parts]),
            values=np.concatenate([part.values for part in parts]),
            value_offsets=ragged.joined([part.value_offsets for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.block_offsets) - 1

    def __repr__(self) -> str:
        return f"<BlockMatrix: {self.shape} {self.dtype}, {len(self.values)} values held>"

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.inner, int(self.edges[-1])

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def nbytes(self) -> int:
        held = self.edges, self.blocks, self.block_offsets, self.values, self.value_offsets
        return sum(array.nbytes for array in held)

    @property
    def is_dense(self) -> bool:
        """Whether every row holds every block, so that `values` is the plain array."""
        return len(self.values) == math.prod(self.shape)

    @property
    def arrays(self) -> BlockArrays:
        """For compiled loops. Values that are not float32 become float64."""
        return BlockArrays(
            frozen(self.edges, np.int64),
            frozen(self.blocks, BLOCK_NUMBER),
            frozen(self.block_offsets, np.int64),
            frozen(self.values),
            frozen(self.value_offsets, np.int64),
        )

    def check(self, origin: object) -> None:
        """Compiled loops trust the indices, so those that come from a file are checked first."""
        cuts, widths = self.block_offsets, np.diff(self.edges) * math.prod(self.inner)
        if (
            self.blocks.max(initial=0) >= len(widths)
            or widths.min() < 0
            or (cuts[-1], self.value_offsets[-1]) != (len(self.blocks), len(self.values))
            or np.diff(cuts).min(initial=0) < 0
            or not np.array_equal(
                ragged.offsets_from(widths[self.blocks])[cuts], self.value_offsets
            )
        ):
            raise InputError(f"{origin}: the indices of its sparse rows are damaged")

    def __getitem__(self, rows: ragged.Selection) -> BlockMatrix:
        """The rows of a plain slice, as a view, or of an array of indices."""
        held, block_offsets = ragged.rows_of(self.block_offsets, rows)
        values, value_offsets = ragged.take(self.values, self.value_offsets, rows)
        return BlockMatrix(
            self.edges, self.blocks[held], block_offsets, values, value_offsets, self.inner
        )

    def dense(self, threads: int | None = None) -> np.ndarray:
        """The array of shape (rows, *inner, F)."""
        if self.is_dense:
            return self.values.reshape(self.shape)
        self.fill(out := np.zeros(self.shape, self.dtype), threads)
        return out

    def fill(self, zeros: np.ndarray, threads: int | None = None) -> None:
        """Write the blocks that are held into a C-ordered array of this shape."""
        lines = zeros.reshape(len(self), math.prod(self.inner), self.shape[-1])
        useful = len(self.values) // _VALUES_PER_THREAD
        _expand((self.arrays, lines, np.zeros(1, np.int64)), resolve_threads(threads, useful))

    def to_scipy(self) -> csr_array:
        """A (rows, F) array that shares the values. It lists the zeros inside a block too."""
        from scipy.sparse import csr_array

        columns, _ = ragged.rows_of(self.edges, self.blocks.astype(np.int64))
        return csr_array((self.values, columns, self.value_offsets), self.shape)
