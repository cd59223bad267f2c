"""The schema of a feature file: every dataset, the axis that it runs along, and what it cuts.

Writing, reading, merging and verifying all go by this table. docs/file-format.md describes it.
"""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias
from urllib.parse import unquote

import numpy as np

from ..acsf.descriptor import ACSF
from ..data.blocks import BlockMatrix
from ..data.structures import Structures

Arrays: TypeAlias = dict[str, np.ndarray]
"""The next entries of some datasets. Those that cut an axis come as offsets from any start."""

STRUCTURES, ATOMS, ROWS, ENTRIES, SKIPPED = "structures", "atoms", "rows", "entries", "skipped"
CONSTANT = "constant"  # the same in every part
STRUCTURE_LABELS, ATOM_LABELS = "properties", "atom_properties"

FEATURES, JACOBIAN, STRAIN = "features", "jacobian/values", "jacobian/strain"
MATRICES = {FEATURES: (ROWS, ()), JACOBIAN: (ENTRIES, (3,)), STRAIN: (ROWS, (3, 3))}
"""Each one's axis and inner shape. A dense matrix is a dataset, and a sparse one is a group."""


class Field(NamedTuple):
    axis: str
    cuts: str | None = None  # the axis that it holds offsets into; it then has one entry more
    bulk: bool = False  # whether it is worth large chunks, and compressing


def _matrix_fields(name: str, axis: str) -> dict[str, Field]:
    blocks, data = f"{name}/blocks", f"{name}/data"
    return {
        name: Field(axis, bulk=True),
        f"{name}/block_offsets": Field(axis, cuts=blocks),
        f"{name}/data_offsets": Field(axis, cuts=data),
        blocks: Field(blocks, bulk=True),
        data: Field(data, bulk=True),
    }


FIELDS = {
    "offsets": Field(STRUCTURES, cuts=ATOMS),
    "cells": Field(STRUCTURES),
    "pbc": Field(STRUCTURES),
    "ids": Field(STRUCTURES),
    STRUCTURE_LABELS: Field(STRUCTURES),
    "numbers": Field(ATOMS),
    "positions": Field(ATOMS),
    ATOM_LABELS: Field(ATOMS),
    "row_offsets": Field(STRUCTURES, cuts=ROWS),
    "centers": Field(ROWS),
    "jacobian/offsets": Field(ROWS, cuts=ENTRIES),
    "jacobian/atoms": Field(ENTRIES),
    "skipped/ids": Field(SKIPPED),
    "skipped/reasons": Field(SKIPPED),
    "columns": Field(CONSTANT),
    "block_edges": Field(CONSTANT),
}
for _name, (_axis, _) in MATRICES.items():
    FIELDS |= _matrix_fields(_name, _axis)

CUT_BY = {field.cuts: name for name, field in FIELDS.items() if field.cuts}
"""For each axis, the dataset of offsets into it."""

ID_FIELDS = ("ids", "skipped/ids")

_UNLISTED = Field("its own")  # as in a kernel file


_FIRST_TERMS = {"Radial", "CosineRadial", "LogNormalRadial", "CompactRadial"}
_FIRST_TERMS |= {"SmithAngular", "BehlerAngular", "FourierAngular", "CompactAngular"}
_NEWER_KEYWORDS = {"weights", "picks"}


def descriptor_version(acsf: ACSF) -> int:
    """The oldest format version whose JSON can describe it."""
    is_old = all(
        type(term).__name__ in _FIRST_TERMS and _NEWER_KEYWORDS.isdisjoint(term.settings())
        for term in acsf.terms
    )
    return 1 if is_old else 2


def field_of(name: str) -> Field:
    group = name.partition("/")[0]
    return FIELDS.get(group if group in (STRUCTURE_LABELS, ATOM_LABELS) else name, _UNLISTED)


def label_path(group: str, name: str) -> str:
    """A label's dataset. HDF5 would read a slash, or a lone dot, as part of a path."""
    escaped = name.replace("%", "%25").replace("/", "%2F")
    return f"{group}/{'%2E' if escaped == '.' else escaped}"


def labels_among(datasets: Iterable[str]) -> dict[str, str]:
    """The dataset of each label, those of structures first."""
    split = [(name, *name.partition("/")) for name in datasets]
    return {
        unquote(leaf): name
        for wanted in (STRUCTURE_LABELS, ATOM_LABELS)
        for name, group, _, leaf in split
        if group == wanted
    }


def structure_arrays(batch: Structures) -> Arrays:
    names = "offsets", "numbers", "positions", "cells", "pbc", "ids"
    arrays = {name: getattr(batch, name) for name in names}
    groups = {STRUCTURE_LABELS: batch.properties, ATOM_LABELS: batch.atom_properties}
    for group, labels in groups.items():
        arrays |= {label_path(group, name): values for name, values in labels.items()}
    return arrays


def matrix_arrays(name: str, matrix: BlockMatrix | np.ndarray) -> Arrays:
    if isinstance(matrix, np.ndarray):
        return {name: matrix}
    return {
        f"{name}/block_offsets": matrix.block_offsets,
        f"{name}/data_offsets": matrix.value_offsets,
        f"{name}/blocks": matrix.blocks,
        f"{name}/data": matrix.values,
    }
