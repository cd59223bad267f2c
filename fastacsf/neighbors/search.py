"""Sets up a neighbour walk over a batch, runs loops on it, and reports its faults."""

import copy
import math

import numpy as np

from ..data.ragged import owner_of
from ..data.structures import Structures
from ..runtime.parallel import Loop
from ..runtime.scratch import scratch
from ..runtime.threads import resolve_threads
from .bins import SMALL_MOLECULE, Batch, build_cell_list, empty_cell_list
from .candidates import MAX_NEIGHBORS
from .walk import CROWDED, NO_FAULT, REPORT, Search, count_neighbors, walker_record

_NO_REPORT = np.array([(NO_FAULT, 0, 0, 0, math.inf)], REPORT)
_NO_CELL_LIST = empty_cell_list(0, 0)
_NO_INDICES = np.empty(0, np.int64)
_ROWS_PER_THREAD = 32  # fewer do not repay waking a thread


class Walk:
    """The centres of a batch, ready to be visited by any number of loops.

    `species` gives each atom's index below `n_species`. `centers` are the atoms to visit, one per
    output row, with None for all; `offsets` cut those rows into structures.
    """

    def __init__(
        self,
        structures: Structures,
        species: np.ndarray,
        n_species: int,
        cutoff: float,
        centers: np.ndarray | None,
        offsets: np.ndarray,
        threads: int | None,
    ) -> None:
        self.structures = structures
        atoms = len(species)
        self.threads = resolve_threads(threads, int(offsets[-1]) // _ROWS_PER_THREAD)
        batch = Batch(structures.positions, structures.offsets, structures.cells, structures.pbc)
        self._cells = _NO_CELL_LIST
        large = atoms > SMALL_MOLECULE and structures.sizes.max() > SMALL_MOLECULE
        if large or np.count_nonzero(structures.pbc):
            self._cells = empty_cell_list(len(structures), atoms)
            job = (batch, cutoff, self._cells, np.zeros(1, np.int64))
            build_cell_list(job, min(self.threads, len(structures)))
        self._setting = batch, self._cells, cutoff, species, n_species
        self._aim(centers, offsets)

    def _aim(self, centers: np.ndarray | None, offsets: np.ndarray) -> None:
        self.centers, self.offsets, self.n_rows = centers, offsets, int(offsets[-1])
        visits = self._cells.order
        if centers is not None and len(visits):
            visits = self._cells.slots[centers].argsort()
        self._route = _NO_INDICES if centers is None else centers, visits
        self._reports: dict[int, np.ndarray] = {}  # of the latest loop, by each call's first row

    @property
    def isolated(self) -> int:
        """After a loop: the centres with no neighbour. A walk from `rows` counts its own."""
        return sum(int(reports["isolated"].sum()) for reports in self._reports.values())

    @property
    def shortest(self) -> float:
        """After a loop: the least distance from a centre to a neighbour, or infinity."""
        squares = (reports["shortest_squared"].min() for reports in self._reports.values())
        return math.sqrt(min(squares, default=math.inf))

    @property
    def is_sequential(self) -> bool:
        """Whether one thread visits the rows in their own order."""
        return self.threads == 1 and not len(self._route[1])

    def rows(self, start: int, stop: int) -> "Walk":
        """A walk over some of the rows, which shares this one's cell list."""
        if stop - start == self.n_rows:
            return self
        part = copy.copy(self)
        centers = np.arange(start, stop) if self.centers is None else self.centers[start:stop]
        part._aim(centers, self.offsets.clip(start, stop) - start)
        return part

    def count_neighbors(self) -> np.ndarray:
        """For each row. It raises for the same structures as any other loop would."""
        counts = np.empty(self.n_rows, np.int64)
        self.run(count_neighbors, walker_record(np.dtype(np.float32)), counts)
        return counts

    def run(
        self, loop: Loop, workspace: np.dtype, *arguments: object, rows: slice | None = None
    ) -> None:
        """Run a loop on the job `(search, one workspace per thread, *arguments)`.

        To run it in several calls, give the `rows` of whole structures, in order.
        """
        start, stop = (0, self.n_rows) if rows is None else (rows.start, rows.stop)
        reports = _NO_REPORT.repeat(self.threads)
        search = Search(*self._setting, stop, *self._route, np.array([start], np.int64), reports)
        loop((search, scratch(workspace, self.threads), *arguments), self.threads)
        visit, atom, other, _, _ = min(reports.tolist())
        if visit != NO_FAULT:
            raise self.structures.atom_error(atom, self._explain(atom, other, search.cutoff))
        if start == 0:
            self._reports.clear()
        self._reports[start] = reports

    def _explain(self, atom: int, other: int, cutoff: float) -> str:
        if other == CROWDED:
            return (
                f"has more than {MAX_NEIGHBORS} neighbours within {cutoff:g} Å. "
                "Are the positions, the cell and the cutoff all in ångström?"
            )
        index = owner_of(self.structures.offsets, atom)
        image = " or a periodic image of it" if self.structures.pbc[index].any() else ""
        return f"coincides with atom {other - self.structures.offsets[index]}{image}"
