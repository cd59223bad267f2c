"""Rows that are made when they are asked for, and never held whole."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ..errors import StructureError
from . import ragged
from .blocks import BlockMatrix
from .catalog import Catalog
from .checksums import checksum
from .features import Features
from .rows import ALL, Rows, known_numbers
from .statistics import Statistics
from .structures import TEXT, Structures


class LazyFeatures(Rows):
    """The rows of some structures, which are computed afresh each time. A slice is lazy too."""

    is_sparse = True

    def __init__(self, structures: Structures, catalog: Catalog, threads: int | None) -> None:
        assert catalog.acsf is not None
        self._structures, self._catalog, self._acsf = structures, catalog, catalog.acsf
        self.dtype, self.n_features = self._acsf.dtype, self._acsf.n_features
        self.threads = threads

    @property
    def catalog(self) -> Catalog:
        return self._catalog

    @cached_property
    def fingerprint(self) -> int:
        held, chosen = self._structures, self._catalog.chosen_centers
        running = checksum(np.array([self._acsf.to_json()], TEXT))
        for array in (held.numbers, held.positions, held.offsets, held.cells, held.pbc):
            running = checksum(array, running)
        return running if chosen is None else checksum(self.offsets, checksum(chosen, running))

    def structures(self, index: ragged.Index = ALL) -> Structures:
        return self._structures[self._selection(index)]

    def _matrix(self, chosen: ragged.Selection) -> BlockMatrix:
        batch, atoms = self._structures[chosen], None
        if self._catalog.chosen_centers is not None:
            rows, offsets = ragged.rows_of(self.offsets, chosen)
            atoms = self._catalog.chosen_centers[rows]
            atoms = atoms + np.repeat(batch.offsets[:-1], np.diff(offsets))
        try:
            return self._acsf.compute(batch, atoms, threads=self.threads, sparse=True).matrix()
        except StructureError as error:  # it counts from the start of the batch
            index = int(ragged.indices(chosen)[error.index])
            raise StructureError(index, str(self.ids[index]), error.reason) from None

    def _select(self, chosen: ragged.Selection) -> LazyFeatures:
        return LazyFeatures(self._structures[chosen], self._catalog.select(chosen), self.threads)


class Standardized(Rows):
    """Other rows, centred and scaled as they are read. A slice gives `Features`."""

    is_sparse = False

    def __init__(self, rows: Rows, statistics: Statistics) -> None:
        statistics.check_descriptor(rows.acsf, rows.n_features)
        self._rows, self._statistics = rows, statistics
        self._row_numbers = known_numbers(rows.numbers)
        self.dtype, self.n_features = np.result_type(rows.dtype, np.float32), rows.n_features

    @property
    def catalog(self) -> Catalog:
        return self._rows.catalog._replace(is_standardized=True)

    @cached_property
    def fingerprint(self) -> int:
        running, statistics = self._rows.fingerprint, self._statistics
        for symbol, mean in statistics.mean.items():
            running = checksum(statistics.scale(symbol), checksum(mean, running))
        return running

    def verify(self) -> None:
        self._rows.verify()

    def structures(self, index: ragged.Index = ALL) -> Structures:
        return self._rows.structures(index)

    def _matrix(self, chosen: ragged.Selection) -> BlockMatrix:
        numbers = self._row_numbers[ragged.rows_of(self.offsets, chosen)[0]]
        values = self._rows.matrix(chosen).dense()
        return BlockMatrix.of_dense(self._statistics.standardize(values, numbers))

    def _select(self, chosen: ragged.Selection) -> Features:
        return Features.of(self._matrix(chosen).dense(), self.catalog.select(chosen))
