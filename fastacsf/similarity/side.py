"""One collection in a comparison, and the batches that are made from it."""

from __future__ import annotations

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from ..data.ragged import Selection, offsets_from, owner_of, rows_of, spans
from ..errors import ConvergenceError, InputError
from .means import NARROW, MeanRows, row_squares
from .prepared import DenseRows, PackedRows
from .setup import Loaded, Prepared, Setup
from .solvers.transport import MAX_ATOMS
from .sources import Environments, Source

BATCH_STRUCTURES = 2048
_BATCH_VALUES = 1 << 23
_KEPT_BYTES = 1 << 28  # of batches that a matrix comes back to
_MEANS_BYTES = 1_100_000_000  # of mean rows that a search comes back to
_SAMPLED = 8  # structures that show how much of a wide row is in use
_PACKING = 3  # a panel holds each column that any of its rows has


@dataclass(frozen=True)
class Batch:
    """Some structures of a side. Its values are the kernel's final ones."""

    side: Side
    indices: np.ndarray
    prepared: Prepared

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, span: slice) -> Batch:
        return Batch(self.side, self.indices[span], self.prepared[span])

    @cached_property
    def selves(self) -> np.ndarray:
        """K(A, A) of each structure, before normalising."""
        known = self.side.selves
        if len(new := np.flatnonzero(np.isnan(known[self.indices]))):
            values = self.prepared.pairs(self.prepared, new, new)
            self._check(values, self, new, new)
            sizes = self.side.sizes[self.indices[new]]
            known[self.indices[new]] = values * sizes**2 if self.side.setup.summed else values
        return known[self.indices]

    @cached_property
    def scales(self) -> np.ndarray:
        """What normalising multiplies by."""
        if (self.selves <= 0).any():
            at = self.selves.argmin()
            raise InputError(
                f"{self.side.describe(self.indices[at])} has a similarity of {self.selves[at]:g} "
                "to itself, so it cannot be normalised; use the cosine metric, or normalize=False"
            )
        return 1 / np.sqrt(self.selves)

    def _check(self, values: np.ndarray, other: Batch, i: np.ndarray, j: np.ndarray) -> None:
        if np.isfinite(values.sum()) or np.isfinite(values).all():
            return
        at = np.isfinite(values).argmin()
        a, b = (np.broadcast_to(each, values.shape).flat[at] for each in (i, j))
        one, another = self.side.describe(self.indices[a]), other.side.describe(other.indices[b])
        pair = f"{one} against {'itself' if one == another else another}"
        if np.isnan(values.flat[at]):
            raise ConvergenceError(f"REMatch did not converge for {pair}")
        raise InputError(f"the metric is not finite for {pair}")

    def _finish(self, values: np.ndarray, other: Batch, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        setup = self.side.setup
        self._check(values, other, i, j)
        if setup.summed:
            values *= self.side.sizes[self.indices[i]] * other.side.sizes[other.indices[j]]
        if setup.normalize:
            values *= self.scales[i]
            values *= other.scales[j]
        return values.astype(setup.dtype, copy=False)

    def against(self, other: Batch, upper: bool = False) -> np.ndarray:
        """The matrix. If `upper`, what lies below the diagonal may be left out."""
        values = self.prepared.against(other.prepared, upper)
        return self._finish(values, other, *np.ogrid[: len(self), : len(other)])

    def pairs(self, other: Batch, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The entries (i, j) of that matrix."""
        return self._finish(self.prepared.pairs(other.prepared, i, j), other, i, j)

    def squared_distances(
        self, other: Batch, values: np.ndarray, pairs: tuple[np.ndarray, np.ndarray] | None = None
    ) -> np.ndarray:
        """K(A,A) + K(B,B) − 2 K(A,B), from the `values` of the matrix or of these pairs."""
        if self.side.setup.normalize:
            return 2 - 2 * values
        i, j = pairs or np.ogrid[: len(self), : len(other)]
        return self.selves[i] + other.selves[j] - 2 * values


class Side:
    """One collection, checked. It remembers what its batches show about each structure."""

    def __init__(self, setup: Setup, rows: Source, name: str) -> None:
        self.setup, self.rows, self.name = setup, rows, name
        self.sizes = np.diff(rows.offsets)
        if not self.sizes.all():
            raise InputError(
                f"{self.describe(self.sizes.argmin())} has no atoms, or none of the chosen "
                "centres. Leave such structures out, or compare atoms, as select and nearest do "
                "with --atoms"
            )
        if self.sizes.max(initial=0) > MAX_ATOMS and not setup.by_means:
            largest = self.describe(self.sizes.argmax())
            raise InputError(f"{largest} has more than the limit of {MAX_ATOMS} atoms")
        if len(self) and not rows.n_features:
            raise InputError(f"the rows of {name} have no features")
        self.selves = np.full(len(self), np.nan)
        self.blank = np.zeros(len(self), bool)  # whether all rows are zero, once they were read
        self._kept: dict[tuple[int, int], Batch] = {}
        self._kept_bytes, self._reading = 0, threading.Lock()
        self._means: MeanRows | None = None

    def __len__(self) -> int:
        return len(self.sizes)

    def ids(self, indices: np.ndarray) -> np.ndarray:
        if isinstance(self.rows, Environments):
            return self.rows.rows.ids[self.rows.owners[indices]]
        return self.rows.ids[indices]

    def atoms(self, indices: np.ndarray) -> np.ndarray | None:
        return self.rows.atoms[indices] if isinstance(self.rows, Environments) else None

    def describe(self, index: int | np.integer) -> str:
        name = self.ids(np.array([index]))[0]
        return f"structure {name} of {self.name}" if name == str(index) else f"structure {name}"

    @cached_property
    def _batch_rows(self) -> int:
        width = self.rows.n_features
        if width > NARROW and not callable(self.setup.metric):
            sample = np.unique(np.linspace(0, len(self) - 1, _SAMPLED).astype(int))
            matrices = (self.rows.matrix(slice(at, at + 1)) for at in sample.tolist())
            width = min(width, _PACKING * max(len(each.values) // len(each) for each in matrices))
        return _BATCH_VALUES // max(width, 1)

    def _cut(self, offsets: np.ndarray, start: int, stop: int, factor: int) -> list[slice]:
        most = factor * BATCH_STRUCTURES
        return [
            slice(first, min(first + most, span.stop))
            for span in spans(offsets, factor * self._batch_rows, start, stop)
            for first in range(span.start, span.stop, most)
        ]

    def spans(self, within: slice = slice(None)) -> list[slice]:
        """Consecutive structures, a batch at a time."""
        start, stop, _ = within.indices(len(self))
        return self._cut(self.rows.offsets, start, stop, 1) if start < stop else []

    def cut(self, indices: np.ndarray, factor: int = 1) -> list[slice]:
        """Slices of a list of structures, each `factor` batches' worth."""
        return self._cut(offsets_from(self.sizes[indices]), 0, len(indices), factor)

    def load(self, chosen: Selection) -> Loaded:
        with self._reading:
            matrix = self.rows.matrix(chosen)
        rows, offsets = rows_of(self.rows.offsets, chosen)
        elements, numbers = self.setup.species.elements, self.rows.numbers
        if elements is None or numbers is None:
            return Loaded(matrix, offsets, np.zeros(len(matrix), np.int64))
        return Loaded(matrix, offsets, np.searchsorted(elements, numbers[rows]))

    def prepare(self, indices: np.ndarray, rows: Loaded, aligned: bool = False) -> Batch:
        setup, metric = self.setup, self.setup.metric
        if not callable(metric) and not setup.by_means:
            packed, squares = PackedRows.of(setup, metric, rows, aligned)
            self._inspect(indices, rows.offsets, squares)
            return Batch(self, indices, packed)
        squares = row_squares(rows.matrix, setup.threads)
        self._inspect(indices, rows.offsets, squares)
        if callable(metric):
            return Batch(self, indices, DenseRows.of(setup, metric, rows))
        return Batch(self, indices, MeanRows.of(setup, rows, squares, metric.unit_rows))

    def _inspect(self, indices: np.ndarray, offsets: np.ndarray, squares: np.ndarray) -> None:
        if not np.isfinite(squares).all():
            row = np.isfinite(squares).argmin()
            owner = owner_of(offsets, row)
            atoms = self.atoms(indices)
            atom = row - offsets[owner] if atoms is None else atoms[owner]
            reason = f"atom {atom} has a feature that is NaN, infinite or too large to square"
            raise InputError(f"{self.describe(indices[owner])}: {reason}")
        self.blank[indices] = np.maximum.reduceat(squares, offsets[:-1]) == 0

    def batch(self, span: slice, again: bool = False) -> Batch:
        """Consecutive structures, for a matrix. The first few that are needed `again` are kept."""
        if (key := (span.start, span.stop)) in self._kept:
            return self._kept[key]
        batch = self.prepare(np.arange(*key), self.load(span))
        if again and self._kept_bytes + batch.prepared.nbytes <= _KEPT_BYTES:
            self._kept[key] = batch
            self._kept_bytes += batch.prepared.nbytes
        return batch

    def take(self, indices: np.ndarray) -> Batch:
        """Any structures, for listed pairs."""
        if self._means is not None:
            return Batch(self, indices, self._means[indices])
        return self.prepare(indices, self.load(indices), aligned=self.sizes[indices].max() > 1)

    def hold_means(self) -> None:
        """Make all mean rows once for `take`, if the kernel works on them and they fit."""
        if self.setup.by_means:
            batches = (self.prepare(np.arange(s.start, s.stop), self.load(s)) for s in self.spans())
            parts = (cast(MeanRows, batch.prepared) for batch in batches)
            self._means = MeanRows.join(parts, len(self), _MEANS_BYTES)
