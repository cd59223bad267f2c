"""What a featurizing job stores for a batch, computed in pieces of bounded size."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from ..acsf import derivatives
from ..acsf.descriptor import ACSF
from ..data import pooling
from ..data.features import POOLS
from ..data.ragged import spans
from ..data.structures import Structures
from ..errors import InputError, check_choice
from ..neighbors.search import Walk
from ..store.layout import ATOM_LABELS, STRUCTURE_LABELS, label_path

Arrays = dict[str, np.ndarray]

_LARGEST_PIECE = 1 << 27  # bytes; only one huge structure needs more than one such piece
_LARGEST_JACOBIAN_PIECE = 1 << 25
_POOLING_BYTES = 1 << 24


@dataclass(frozen=True)
class Recipe:
    acsf: ACSF
    pool: str | None = None
    derivatives: bool = False
    strain: bool = False
    compress: bool = False
    skip_bad: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.acsf, ACSF):
            raise InputError(f"acsf must be an ACSF, not {self.acsf!r}")
        if self.pool is not None:
            check_choice("pool", self.pool, POOLS)
            if self.derivatives:
                raise InputError("derivatives are per atom, so they cannot be pooled")

    @property
    def row_bytes(self) -> int:
        return self.acsf.n_features * self.acsf.dtype.itemsize

    def stored_bytes(self, atoms: int, structures: int) -> int:
        """The size without compression, labels and the Jacobian's entries for neighbours."""
        rows = structures if self.pool else atoms * (1 + 3 * self.derivatives + 9 * self.strain)
        return rows * self.row_bytes + 32 * atoms + 120 * structures

    def describe(self) -> dict[str, Any]:
        settings = {name: value for name, value in vars(self).items() if name != "acsf"}
        return {"content": "features", "descriptor": json.loads(self.acsf.to_json()), **settings}

    def attributes(self) -> dict[str, Any]:
        pooled = {"pool": self.pool} if self.pool else {}
        return {"content": "features", "descriptor": self.acsf.to_json(), **pooled}

    def header(self) -> Arrays:
        """Every dataset with no rows yet, so that even an empty file has them."""
        none = np.empty(0, np.int64)
        rows = np.empty((0, 3, 3, self.acsf.n_features), self.acsf.dtype)
        arrays = structure_arrays(Structures.concatenate([])) | {"features": rows[:, 0, 0]}
        if self.derivatives:
            arrays |= {
                "jacobian/values": rows[:, 0],
                "jacobian/atoms": none,
                "jacobian/offsets": none,
            }
        if self.strain:
            arrays["jacobian/strain"] = rows
        texts = {"columns": self.acsf.columns, "skipped/ids": (), "skipped/reasons": ()}
        return arrays | {name: np.array(values, "T") for name, values in texts.items()}

    def compute(
        self, batch: Structures, space: Iterator[np.ndarray], threads: int | None
    ) -> Iterator[Arrays]:
        """`space` gives arrays of rows that are free to be overwritten."""
        engine = self.acsf.engine
        walk, step = engine.walk(batch, None, threads), max(1, _LARGEST_PIECE // self.row_bytes)
        sums = np.zeros((len(batch) if self.pool else 0, self.acsf.n_features))
        for start in range(0, walk.n_rows, step):
            piece, free = walk.rows(start, min(start + step, walk.n_rows)), next(space)
            out = free[: piece.n_rows] if piece.n_rows <= len(free) else None
            values = engine.compute(piece, out)
            if self.pool:
                pooling.add_rows(values, piece.offsets, sums, threads)
            else:
                yield {"features": values}
        if self.pool:
            yield {"features": pooling.finish(sums, batch.sizes, self.pool).astype(self.acsf.dtype)}
        if self.derivatives:
            yield from self._jacobian(walk)
        yield structure_arrays(batch)

    def _jacobian(self, walk: Walk) -> Iterator[Arrays]:
        entries = derivatives.entry_offsets(self.acsf.engine, walk)
        for span in spans(entries, _LARGEST_JACOBIAN_PIECE // (3 * self.row_bytes)):
            rows, cuts = walk.rows(span.start, span.stop), entries[span.start : span.stop + 1]
            piece = derivatives.jacobian(self.acsf.engine, rows, cuts - cuts[0], self.strain)
            arrays = {
                "values": piece.values,
                "atoms": piece.atoms,
                "offsets": np.diff(piece.entry_offsets),
            }
            if piece.strain is not None:
                arrays["strain"] = piece.strain
            yield {f"jacobian/{name}": values for name, values in arrays.items()}


def pooled(acsf: ACSF, structures: Structures, how: str, threads: int | None) -> np.ndarray:
    """One row for each structure, without ever holding the rows of all atoms."""
    recipe, rows = Recipe(acsf, how), np.empty((len(structures), acsf.n_features), acsf.dtype)
    atoms = min(max(_POOLING_BYTES // recipe.row_bytes, 1), len(structures.numbers))
    space = repeat(np.empty((atoms, acsf.n_features), acsf.dtype))
    for span in spans(structures.offsets, atoms):
        rows[span] = next(recipe.compute(structures[span], space, threads))["features"]
    return rows


def structure_arrays(batch: Structures) -> Arrays:
    fields = "numbers", "positions", "cells", "pbc", "ids"
    arrays = {name: getattr(batch, name) for name in fields}
    groups = {STRUCTURE_LABELS: batch.properties, ATOM_LABELS: batch.atom_properties}
    for group, labels in groups.items():
        arrays |= {label_path(group, name): values for name, values in labels.items()}
    return arrays | {"offsets": batch.sizes}
