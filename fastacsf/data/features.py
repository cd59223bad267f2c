"""`Features`: one row of values per atom, cut into structures, and what training does with them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, check_choice
from . import pooling, ragged
from .elements import SYMBOLS, atomic_number
from .statistics import Statistics

POOLS = ("sum", "mean")


class Padded(NamedTuple):
    """Structures padded to the largest: with zeros in `values`, and with −1 in `numbers`."""

    values: np.ndarray  # (structures, atoms, F)
    mask: np.ndarray  # (structures, atoms), true for real atoms
    numbers: np.ndarray | None


class Rows:
    """The training helpers that `Features` and open datasets share. A dataset streams them."""

    offsets: np.ndarray
    numbers: np.ndarray | None
    dtype: np.dtype
    ids: Any

    @property
    def n_features(self) -> int:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: Any) -> Any:
        raise NotImplementedError

    def __iter__(self) -> Iterator[np.ndarray]:
        return (batch[index] for batch in self.batches() for index in range(len(batch)))

    def batches(self) -> Iterator[Features]:
        """All features in order, in pieces that fit in memory."""
        raise NotImplementedError

    def pool(self, how: str = "mean", threads: int | None = None) -> np.ndarray:
        """The sum or the mean of each structure's rows, as a (structures, F) array."""
        check_choice("how", how, POOLS)
        result = np.empty((len(self), self.n_features), np.result_type(self.dtype, np.float32))
        done = 0
        for batch in self.batches():
            sums = np.zeros((len(batch), self.n_features))
            pooling.add_rows(batch.values, batch.offsets, sums, threads)
            result[done : done + len(batch)] = pooling.finish(sums, np.diff(batch.offsets), how)
            done += len(batch)
        return result

    def _numbers_or_raise(self) -> np.ndarray:
        if self.numbers is None:
            raise InputError("these rows are not atoms', or came without their atomic numbers")
        return self.numbers

    def rows_of(self, element: str | int) -> np.ndarray:
        """The rows of all atoms of one element, in order."""
        number = atomic_number(element)
        chosen = [b.values[b._numbers_or_raise() == number] for b in self.batches()]
        return np.concatenate([np.empty((0, self.n_features), self.dtype), *chosen])

    def by_element(self) -> dict[str, np.ndarray]:
        """`rows_of` each element that occurs, by symbol."""
        return {SYMBOLS[z]: self.rows_of(z) for z in np.unique(self._numbers_or_raise())}

    def padded_batches(self, size: int, order: ArrayLike | None = None) -> Iterator[Padded]:
        """Batches of `size` structures, in the given order of indices or else in their own."""
        if size < 1:
            raise InputError(f"size must be at least 1, not {size}")
        indices = np.arange(len(self)) if order is None else np.asarray(order)
        return (self[indices[at : at + size]].padded() for at in range(0, len(indices), size))

    def statistics(self) -> Statistics:
        """Each element's mean, deviation, minimum and maximum in every column."""
        pieces = ((batch.values, batch._numbers_or_raise()) for batch in self.batches())
        return Statistics.of(pieces)


class Features(Rows):
    """Rows stored end to end: structure `i` owns `values[offsets[i]:offsets[i + 1]]`.

    `numbers` holds each row's atomic number. It is None where a row is not an atom's.
    """

    _ids: np.ndarray | None = None

    def __init__(
        self, values: ArrayLike, offsets: ArrayLike, numbers: ArrayLike | None = None
    ) -> None:
        self.values = np.asarray(values)
        if self.values.ndim != 2:
            raise InputError(f"values must have shape (atoms, features), not {self.values.shape}")
        self.offsets = ragged.checked_offsets(offsets, len(self.values))
        self.numbers = None if numbers is None else np.asarray(numbers)
        if self.numbers is not None and self.numbers.shape != (len(self.values),):
            raise InputError(f"numbers must have one entry for each of {len(self.values)} rows")

    @classmethod
    def unchecked(
        cls, values: np.ndarray, offsets: np.ndarray, numbers: Any, ids: Any = None
    ) -> Features:
        """Wrap the arrays as they are, for code that made them itself."""
        features = cls.__new__(cls)
        features.values, features.offsets, features.numbers = values, offsets, numbers
        features._ids = ids
        return features

    @classmethod
    def concatenate(cls, batches: Iterable[Features]) -> Features:
        parts = list(batches)
        if len(parts) == 1:
            return parts[0]
        sizes = np.concatenate([np.diff(part.offsets) for part in parts])
        known = [part.numbers for part in parts if part.numbers is not None]
        numbers = np.concatenate(known) if len(known) == len(parts) else None
        return cls(np.concatenate([p.values for p in parts]), ragged.offsets_from(sizes), numbers)

    @property
    def n_features(self) -> int:
        return self.values.shape[1]

    @property
    def ids(self) -> np.ndarray:
        """The ids of the structures that were computed. By default, their indices."""
        return np.arange(len(self)).astype("T") if self._ids is None else self._ids

    @property
    def dtype(self) -> np.dtype:  # type: ignore[override]
        return self.values.dtype

    def __getitem__(self, index: Any) -> Any:
        """One structure's (atoms, F) array, or `Features` for a slice, mask or list."""
        if isinstance(index, int | np.integer):
            index = ragged.checked_index(index, len(self))
            return self.values[self.offsets[index] : self.offsets[index + 1]]
        chosen = ragged.selection(index, len(self))
        rows, offsets = ragged.rows_of(self.offsets, chosen)
        numbers = None if self.numbers is None else self.numbers[rows]
        ids = None if self._ids is None else self._ids[chosen]
        return Features.unchecked(self.values[rows], offsets, numbers, ids)

    def __repr__(self) -> str:
        return f"<Features: {len(self)} structures, {self.values.shape} {self.dtype}>"

    def batches(self) -> Iterator[Features]:
        yield self

    def padded(self) -> Padded:
        sizes = np.diff(self.offsets)
        mask = np.arange(sizes.max(initial=0)) < sizes[:, None]
        values, numbers = np.zeros((*mask.shape, self.n_features), self.dtype), None
        values[mask] = self.values
        if self.numbers is not None:
            numbers = np.full(mask.shape, -1)
            numbers[mask] = self.numbers
        return Padded(values, mask, numbers)

    def standardized(self, statistics: Statistics | None = None) -> Features:
        """Each element's columns at mean 0 and deviation 1, by these or the given statistics."""
        scaled = (statistics or self.statistics()).standardize(
            self.values, self._numbers_or_raise()
        )
        return Features.unchecked(scaled, self.offsets, self.numbers, self._ids)
