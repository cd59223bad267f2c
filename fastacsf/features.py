"""`Features`: one row of values per atom, cut into structures."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import ragged
from .errors import InputError


class Features:
    """Rows stored end to end: structure `i` owns `values[offsets[i]:offsets[i + 1]]`.

    `numbers` holds each row's atomic number. It is None where a row is not an atom's.
    """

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
    def unchecked(cls, values: np.ndarray, offsets: np.ndarray, numbers: Any) -> Features:
        """Wrap the arrays as they are, for code that made them itself."""
        features = cls.__new__(cls)
        features.values, features.offsets, features.numbers = values, offsets, numbers
        return features

    @property
    def n_features(self) -> int:
        return self.values.shape[1]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        """One structure's (atoms, F) array, or `Features` for a slice, mask or list."""
        if isinstance(index, int | np.integer):
            index = ragged.checked_index(index, len(self))
            return self.values[self.offsets[index] : self.offsets[index + 1]]
        rows, offsets = ragged.rows_of(self.offsets, ragged.selection(index, len(self)))
        numbers = None if self.numbers is None else self.numbers[rows]
        return Features.unchecked(self.values[rows], offsets, numbers)

    def __repr__(self) -> str:
        return f"<Features: {len(self)} structures, {self.values.shape} {self.values.dtype}>"
