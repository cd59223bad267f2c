"""Consecutive structures of one part, read by the table of fields."""

import numpy as np

from ..data.blocks import BlockMatrix
from ..data.gradients import Jacobian
from ..data.structures import Structures
from . import fields
from .fields import ATOMS, ROWS, STRUCTURES, Arrays, field_of
from .parts import StoredPart


class FeaturePart:
    """A part, with the small datasets that every read of it needs."""

    def __init__(self, stored: StoredPart) -> None:
        self.stored, self.id_prefix = stored, ""
        self._whole: dict[str, np.ndarray] = {}

    def whole(self, name: str) -> np.ndarray:
        if name not in self._whole:
            self._whole[name] = self.stored.read(name)
        return self._whole[name]

    def has(self, name: str) -> bool:
        return name in self.stored.datasets

    def has_matrix(self, name: str) -> bool:
        return self.has(name) or self.has(f"{name}/data")

    @property
    def is_sparse(self) -> bool:
        return self.has("block_edges")

    @property
    def row_axis(self) -> str:
        """Rows are an axis of their own only where centres were chosen."""
        if "pool" in self.stored.attributes:
            return STRUCTURES
        return ROWS if self.has("row_offsets") else ATOMS


class Excerpt:
    def __init__(self, part: FeaturePart, start: int, stop: int) -> None:
        self.part, self._cuts = part, dict[str, np.ndarray]()
        self._structures = slice(start, stop)

    def _span(self, axis: str) -> slice:
        axis = self.part.row_axis if axis == ROWS else axis
        if axis == STRUCTURES:
            return self._structures
        cuts = self._stored_cuts(fields.CUT_BY[axis])
        return slice(int(cuts[0]), int(cuts[-1]))

    def _stored_cuts(self, name: str) -> np.ndarray:
        if name not in self._cuts:
            axis = field_of(name).axis
            span = self._span(axis)
            span = slice(span.start, span.stop + 1)
            is_small = axis == STRUCTURES
            cuts = self.part.whole(name)[span] if is_small else self.part.stored.read(name, span)
            self._cuts[name] = cuts
        return self._cuts[name]

    def read(self, name: str) -> np.ndarray:
        """This excerpt's share of a dataset. Offsets count from its own start."""
        if field_of(name).cuts:
            cuts = self._stored_cuts(name)
            return cuts - cuts[0]
        return self.part.stored.read(name, self._span(field_of(name).axis))

    def row_offsets(self) -> np.ndarray:
        if (axis := self.part.row_axis) == STRUCTURES:
            return np.arange(self._structures.stop - self._structures.start + 1)
        return self.read(fields.CUT_BY[axis])

    def centers(self) -> np.ndarray | None:
        return self.read("centers") if self.part.row_axis == ROWS else None

    def row_numbers(self) -> np.ndarray:
        numbers, centers = self.read("numbers"), self.centers()
        if centers is None:
            return numbers
        return numbers[centers + np.repeat(self.read("offsets")[:-1], np.diff(self.row_offsets()))]

    def ids(self) -> np.ndarray:
        ids = self.read("ids")
        return np.strings.add(self.part.id_prefix, ids) if self.part.id_prefix else ids

    def labels(self, paths: dict[str, str]) -> tuple[Arrays, Arrays]:
        """Those of the structures, and those of the atoms."""
        per_structure, per_atom = dict[str, np.ndarray](), dict[str, np.ndarray]()
        for name, path in paths.items():
            (per_atom if field_of(path).axis == ATOMS else per_structure)[name] = self.read(path)
        return per_structure, per_atom

    def structures(self, label_paths: dict[str, str]) -> Structures:
        arrays = map(self.read, ("numbers", "positions", "offsets", "cells", "pbc"))
        return Structures.unchecked(*arrays, self.ids(), *self.labels(label_paths))

    def matrix(self, name: str) -> BlockMatrix | np.ndarray:
        if not self.part.is_sparse:
            return self.read(name)
        leaves = "blocks", "block_offsets", "data", "data_offsets"
        blocks, block_offsets, values, value_offsets = (self.read(f"{name}/{x}") for x in leaves)
        edges, inner = self.part.whole("block_edges"), fields.MATRICES[name][1]
        matrix = BlockMatrix(edges, blocks, block_offsets, values, value_offsets, inner)
        matrix.check(self.part.stored.place)
        return matrix

    def jacobian(self, strain: bool) -> Jacobian:
        return Jacobian(
            self.matrix(fields.JACOBIAN),
            self.read("jacobian/atoms"),
            self.read("jacobian/offsets"),
            self.row_offsets(),
            np.diff(self.read("offsets")),
            self.matrix(fields.STRAIN) if strain else None,
        )
