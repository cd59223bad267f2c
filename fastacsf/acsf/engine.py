"""A descriptor in the form that the kernels run, and the checks on what goes into them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..data.elements import SYMBOLS, atomic_number
from ..data.features import Features
from ..data.structures import as_structures
from ..errors import InputError
from ..neighbors.search import Walk
from .centers import resolve_centers
from .loops.values import compute_values
from .loops.workspace import workspace_record
from .plan.tables import build_plan
from .terms.layout import Block, row_length

_STEEPEST_IN_FLOAT32 = 32
"""Steeper functions would miss the promised 1e-5, so they run in float64 and are rounded after."""

_UNKNOWN = 255


class Engine:
    def __init__(self, species: Sequence[str], blocks: Sequence[Block], dtype: np.dtype) -> None:
        terms = {id(block.term): block.term for block in blocks}.values()
        steep = any(
            t.steepness > _STEEPEST_IN_FLOAT32 or t.cutoff_function == "hard" for t in terms
        )
        self.species, self.dtype, self.n_features = species, dtype, row_length(blocks)
        self.working_dtype = np.dtype(np.float64) if steep else dtype
        self.cutoff = max(term.cutoff for term in terms)
        self.plan = build_plan(species, blocks, self.working_dtype)
        self.workspace = workspace_record(self.working_dtype)
        self._index_of = np.full(len(SYMBOLS), _UNKNOWN, np.uint8)
        self._index_of[[atomic_number(symbol) for symbol in species]] = range(len(species))

    def walk(self, given: Any, centers: Any, threads: int | None) -> Walk:
        structures = as_structures(given)
        species = self._index_of.take(structures.numbers)
        if len(species) and species.max() == _UNKNOWN:
            atom = int(species.argmax())
            element, known = SYMBOLS[structures.numbers[atom]], ", ".join(self.species)
            raise structures.atom_error(atom, f"is {element}, which is not in species ({known})")
        atoms, offsets = resolve_centers(structures, centers)
        return Walk(structures, species, len(self.species), self.cutoff, atoms, offsets, threads)

    def output(self, walk: Walk, out: np.ndarray | None) -> np.ndarray:
        shape = (walk.n_rows, self.n_features)
        if out is None:
            return np.empty(shape, self.dtype)
        wanted = f"out must be a writable, C-ordered {self.dtype} array of shape {shape}"
        if not isinstance(out, np.ndarray):
            raise InputError(f"{wanted}, not a {type(out).__name__}")
        if out.shape != shape or out.dtype != self.dtype or not out.flags.carray:
            raise InputError(f"{wanted}; this one is {out.dtype} of shape {out.shape}")
        return out

    def compute(self, walk: Walk, out: np.ndarray | None) -> Features:
        values = self.output(walk, out)
        walk.run(compute_values, self.workspace, self.plan, np.asarray(values))
        numbers, ids = walk.structures.numbers, walk.structures.given_ids
        numbers = numbers if walk.centers is None else numbers[walk.centers]
        return Features.unchecked(values, walk.offsets, numbers, ids)
