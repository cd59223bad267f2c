"""Rows that are held in memory: `Features` with all their zeros, and `SparseFeatures` without."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError
from . import ragged
from .blocks import BlockMatrix
from .catalog import Catalog
from .rows import Rows, known_numbers
from .statistics import Statistics


class Features(Rows):
    """Dense rows, end to end: structure `i` owns `values[offsets[i]:offsets[i + 1]]`.

    Parameters
    ----------
    values
        A (rows, F) array, which is not copied.
    offsets
        Integers that rise from 0 to the number of rows.
    numbers
        Each row's atomic number, if the rows are atoms'.
    """

    is_sparse = False

    def __init__(
        self, values: ArrayLike, offsets: ArrayLike, numbers: ArrayLike | None = None
    ) -> None:
        array, elements = np.asarray(values), None if numbers is None else np.asarray(numbers)
        if array.ndim != 2:
            raise InputError(f"values must have shape (atoms, features), not {array.shape}")
        cuts = ragged.checked_offsets(offsets, len(array))
        if elements is not None and elements.shape != (len(array),):
            raise InputError(f"numbers must have one entry for each of {len(array)} rows")
        self._adopt(array, Catalog(cuts, cuts, elements))

    def _adopt(self, values: np.ndarray, catalog: Catalog) -> Features:
        self._values, self._catalog = values, catalog
        self.dtype, self.n_features = values.dtype, values.shape[1]
        return self

    @classmethod
    def of(cls, values: np.ndarray, catalog: Catalog) -> Features:
        """With no checks, for code that made both itself."""
        return cls.__new__(cls)._adopt(values, catalog)

    @staticmethod
    def concatenate(batches: Iterable[Rows]) -> Features | SparseFeatures:
        """Join any collections of one descriptor, with their ids and the labels that all have.

        The result is in memory. It is sparse if all of them are.
        """
        each = list(batches)
        if len({rows.n_features for rows in each}) != 1:
            raise InputError("give one or more collections, all with the same number of features")
        catalog = Catalog.concatenate([rows.catalog for rows in each])
        matrix = BlockMatrix.concatenate([rows.matrix() for rows in each])
        return in_memory(matrix, catalog, all(rows.is_sparse for rows in each))

    @property
    def catalog(self) -> Catalog:
        return self._catalog

    @property
    def values(self) -> np.ndarray:
        return self._values

    @values.setter
    def values(self, values: np.ndarray) -> None:
        values = Features(values, self.offsets).values  # compiled loops trust its shape
        same_columns = values.shape[1] == self.n_features
        self._adopt(values, self._catalog if same_columns else self._catalog._replace(acsf=None))

    @property
    def nbytes(self) -> int:
        """The size of the values."""
        return self._values.nbytes

    def _matrix(self, chosen: ragged.Selection) -> BlockMatrix:
        return BlockMatrix.of_dense(self._values[ragged.rows_of(self.offsets, chosen)[0]])

    def _select(self, chosen: ragged.Selection) -> Features:
        rows, _ = ragged.rows_of(self.offsets, chosen)
        return Features.of(self._values[rows], self._catalog.select(chosen))

    def __getitem__(self, index: ragged.Index) -> Any:
        if not isinstance(index, int | np.integer):
            return super().__getitem__(index)
        # Loops over single structures are common, and a view is all that they need.
        index, offsets = ragged.checked_index(index, len(self)), self.offsets
        return self._values[offsets[index] : offsets[index + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))

    def standardized(self, statistics: Statistics | None = None) -> Features:
        """Each element's columns centred and scaled, by its own or the given statistics."""
        statistics = statistics or self.statistics()
        statistics.check_descriptor(self.acsf, self.n_features)
        scaled = statistics.standardize(self._values, known_numbers(self.numbers))
        return Features.of(scaled, self._catalog._replace(is_standardized=True))


class SparseFeatures(Rows):
    """Rows that hold only the blocks of the species near each atom."""

    is_sparse = True

    def __init__(self, matrix: BlockMatrix, catalog: Catalog) -> None:
        self._held, self._catalog = matrix, catalog
        self.dtype, self.n_features = matrix.dtype, matrix.shape[1]

    concatenate = staticmethod(Features.concatenate)

    @property
    def catalog(self) -> Catalog:
        return self._catalog

    @property
    def nbytes(self) -> int:
        """The size of the values, and of the indices that place them."""
        return self._held.nbytes

    def _matrix(self, chosen: ragged.Selection) -> BlockMatrix:
        return self._held[ragged.rows_of(self.offsets, chosen)[0]]

    def _select(self, chosen: ragged.Selection) -> SparseFeatures:
        return SparseFeatures(self._matrix(chosen), self._catalog.select(chosen))


def in_memory(matrix: BlockMatrix, catalog: Catalog, sparse: bool) -> Features | SparseFeatures:
    return SparseFeatures(matrix, catalog) if sparse else Features.of(matrix.dense(), catalog)
