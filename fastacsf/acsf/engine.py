"""A descriptor in the form that the loops run, and the checks on what goes into them."""

from functools import cached_property

import numpy as np

from ..data.blocks import BlockMatrix
from ..data.elements import SYMBOLS, atomic_number
from ..data.structures import Structures, StructuresLike, as_structures
from ..errors import InputError
from ..neighbors.search import Walk
from ..runtime.parallel import Loop
from .centers import Centers, resolve_centers
from .loops.output import Drafts, Output
from .loops.values import compute_values, values_record
from .plan.footprint import Footprint, build_footprint
from .plan.groups import find_groups
from .plan.tables import build_plan
from .sparse import gather_rows, no_drafts
from .terms.layout import Layout

_UNKNOWN = 255


class Engine:
    def __init__(self, layout: Layout, dtype: np.dtype, precise: bool = False) -> None:
        terms = [placement.term for placement in layout.placements]
        steep = precise or any(term.needs_float64 for term in terms)
        self.species, self.dtype = layout.species, dtype
        self.n_features, self.edges = layout.n_features, layout.edges
        self.working_dtype = np.dtype(np.float64) if steep else dtype
        self.cutoff = max(term.cutoff for term in terms)
        self._groups = find_groups(layout)
        self.plan = build_plan(self._groups, len(self.species), self.working_dtype)
        self._index_of = np.full(len(SYMBOLS), _UNKNOWN, np.uint8)
        self._index_of[list(map(atomic_number, self.species))] = range(len(self.species))
        self._no_drafts, self._layout = no_drafts(dtype), layout

    @cached_property
    def for_second_derivatives(self) -> "Engine":
        kinked = any(each.term.has_kinked_curvature for each in self._layout.placements)
        too_coarse = kinked and self.working_dtype != np.float64
        return Engine(self._layout, self.dtype, precise=True) if too_coarse else self

    @cached_property
    def sparse_footprint(self) -> Footprint:
        return build_footprint(self._groups, self.edges, len(self.species), self.working_dtype)

    @cached_property
    def dense_footprint(self) -> Footprint:
        edges = np.array([0, self.n_features])
        return build_footprint([], edges, len(self.species), self.working_dtype)

    def species_of(self, structures: Structures) -> np.ndarray:
        """Each atom's index into `species`. It refuses any other element."""
        species = self._index_of.take(structures.numbers)
        if _UNKNOWN in species.tobytes():  # for one molecule, far quicker than a NumPy reduction
            atom = int(species.argmax())
            element, known = SYMBOLS[structures.numbers[atom]], ", ".join(self.species)
            raise structures.atom_error(atom, f"is {element}, which is not in species ({known})")
        return species

    def walk(self, given: StructuresLike, centers: Centers, threads: int | None) -> Walk:
        structures = as_structures(given)
        species = self.species_of(structures)
        atoms, offsets = resolve_centers(structures, centers, self.species)
        return Walk(structures, species, len(self.species), self.cutoff, atoms, offsets, threads)

    def compute(self, walk: Walk, out: np.ndarray | None = None) -> np.ndarray:
        return self.dense_rows(walk, compute_values, values_record(self.working_dtype), out=out)

    def compute_sparse(self, walk: Walk) -> BlockMatrix:
        return self.sparse_rows(walk, compute_values, values_record(self.working_dtype))

    def dense_rows(
        self,
        walk: Walk,
        loop: Loop,
        workspace: np.dtype,
        *inputs: np.ndarray,
        out: np.ndarray | None = None,
    ) -> np.ndarray:
        """Run a loop whose job is `(search, workspaces, plan, output, *inputs)`."""
        values = self._checked_out(walk, out)
        output = Output(self.dense_footprint, np.asarray(values), self._no_drafts)
        walk.run(loop, workspace, self.plan, output, *inputs)
        return values

    def sparse_rows(
        self, walk: Walk, loop: Loop, workspace: np.dtype, *inputs: np.ndarray
    ) -> BlockMatrix:
        """Like `dense_rows`, and with the same compiled code."""

        def run(rows: slice, drafts: Drafts) -> None:
            output = Output(self.sparse_footprint, np.empty((0, 0), self.dtype), drafts)
            walk.run(loop, workspace, self.plan, output, *inputs, rows=rows)

        return gather_rows(walk, self.edges, self.dtype, run)

    def _checked_out(self, walk: Walk, out: np.ndarray | None) -> np.ndarray:
        shape = (walk.n_rows, self.n_features)
        if out is None:
            return np.empty(shape, self.dtype)
        if isinstance(out, np.ndarray):
            if out.shape == shape and out.dtype == self.dtype and out.flags.carray:
                return out
            found = f"this one is {out.dtype} of shape {out.shape}"
        else:
            found = f"this is a {type(out).__name__}"
        raise InputError(
            f"out must be a writable, C-ordered {self.dtype} array of shape {shape}; {found}"
        )
