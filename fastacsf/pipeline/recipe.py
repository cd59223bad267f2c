"""What a featurizing job stores for a batch, computed in pieces of bounded size."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..acsf import derivatives
from ..acsf.descriptor import ACSF
from ..data.blocks import BlockMatrix
from ..data.catalog import Catalog
from ..data.checksums import checksum
from ..data.elements import SYMBOLS, atomic_number
from ..data.pooling import ROWS_IN_ONE_SUM, Pooling
from ..data.ragged import owner_of, spans
from ..data.rows import choose_pooling
from ..data.structures import TEXT, Structures
from ..errors import InputError
from ..neighbors.search import Walk
from ..store.fields import (
    FEATURES,
    JACOBIAN,
    STRAIN,
    Arrays,
    descriptor_version,
    matrix_arrays,
    structure_arrays,
)
from ..store.file import Attributes
from ..store.manifest import Settings
from .summary import Summary

CenterRule: TypeAlias = Callable[[Structures], ArrayLike]
JobCenters: TypeAlias = str | Iterable[str | int] | CenterRule | None

_DENSE_BATCH, _SPARSE_BATCH = 1 << 24, 1 << 26  # bytes; sparse rows seldom fill a quarter of theirs
_MOST_BATCH_ATOMS = 1 << 17
_LARGEST_PIECE = 1 << 27  # bytes; only one huge structure needs more than one such piece
_LARGEST_JACOBIAN_PIECE = 1 << 25
_TYPICAL_SPARSE_ROW, _WIDE_SPARSE_ROW = 1 << 11, 1 << 13  # bytes
_MOST_GROWTH = 8  # of a piece's rows over the first one's, since later rows may be wider


def _checked_centers(centers: JobCenters, acsf: ACSF) -> tuple[str, ...] | CenterRule | None:
    if centers is None or callable(centers):
        return centers
    names = centers.replace(",", " ").split() if isinstance(centers, str) else list(centers)
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(
            "a job's centers are element symbols, or a function that picks atoms from a batch"
        )
    symbols = tuple(SYMBOLS[number] for number in sorted(set(map(atomic_number, names))))
    if absent := [symbol for symbol in symbols if symbol not in acsf.species]:
        raise InputError(f"the centre {absent[0]} is not in species ({', '.join(acsf.species)})")
    return symbols


def _rule_name(rule: CenterRule) -> str:
    """Enough to tell one function from another, or from its own edit, when a job resumes."""
    name, code = getattr(rule, "__qualname__", type(rule).__name__), getattr(rule, "__code__", None)
    if code is None:
        return name
    captured = [cell.cell_contents for cell in getattr(rule, "__closure__", None) or ()]
    plain = [x for x in (*code.co_consts, *captured) if isinstance(x, int | float | str | tuple)]
    return f"{name} {checksum(np.array([repr([code.co_code, code.co_names, plain])], TEXT)):08x}"


@dataclass(frozen=True)
class Recipe:
    acsf: ACSF
    pooling: Pooling | None = None
    derivatives: bool = False
    strain: bool = False
    sparse: bool = False
    centers: tuple[str, ...] | CenterRule | None = None
    compress: bool = False
    skip_bad: bool = False

    NEWER_SETTINGS = ("sparse", "centers", "by_element")
    """The first release lacked these, so they are described only when they are in use."""

    @classmethod
    def of(
        cls,
        acsf: ACSF | None,
        *,
        pool: str | None = None,
        by_element: bool | None = None,
        derivatives: bool = False,
        strain: bool = False,
        sparse: bool = False,
        centers: JobCenters = None,
        compress: bool = False,
        skip_bad: bool = False,
    ) -> Recipe:
        """From a user's arguments."""
        if not isinstance(acsf, ACSF):
            raise InputError(f"acsf must be an ACSF, unless the inputs have one, not {acsf!r}")
        if pool is None and by_element:
            raise InputError("--by-element is a way to pool, so it needs --pool sum or --pool mean")
        if pool is not None and (derivatives or strain):
            raise InputError("derivatives are per atom, so they cannot be pooled")
        if callable(skip_bad):
            raise InputError("a job's skip_bad is true or false; its output lists what was skipped")
        pooling = None if pool is None else choose_pooling(pool, by_element, acsf)
        return cls(
            acsf,
            pooling,
            derivatives=bool(derivatives or strain),
            strain=bool(strain),
            sparse=bool(sparse),
            centers=_checked_centers(centers, acsf),
            compress=bool(compress),
            skip_bad=bool(skip_bad),
        )

    @property
    def row_bytes(self) -> int:
        """Of an atom's dense row."""
        return self.acsf.n_features * self.acsf.dtype.itemsize

    @property
    def computes_sparse(self) -> bool:
        return self.sparse or self.pooling is not None

    @property
    def typical_row_bytes(self) -> int:
        """Of an atom's row, by which parts are sized."""
        return min(self.row_bytes, _TYPICAL_SPARSE_ROW) if self.sparse else self.row_bytes

    @property
    def _most_row_bytes(self) -> int:
        """Of an atom's row as it is computed, unless it has unusually many elements around it."""
        return min(self.row_bytes, _WIDE_SPARSE_ROW) if self.computes_sparse else self.row_bytes

    def batch_atoms(self, threads: int) -> int:
        """Enough to repay a batch's serial steps."""
        dense = _DENSE_BATCH * min(max(threads // 8, 1), 6)
        budget = _SPARSE_BATCH if self.computes_sparse else dense
        return min(max(budget // self._most_row_bytes, 1), _MOST_BATCH_ATOMS)

    def batches(self, structures: Structures, threads: int) -> Iterator[Structures]:
        """Each has at most `batch_atoms`, or is one larger structure."""
        pooled_bytes = self.row_bytes * self.pooling.n_slots if self.pooling else 0
        extra = 0 if self.sparse else pooled_bytes // self._most_row_bytes  # counted as atoms
        weights = structures.offsets + extra * np.arange(len(structures) + 1)
        return (structures[span] for span in spans(weights, self.batch_atoms(threads)))

    def _newer_settings(self) -> Settings:
        centers = _rule_name(self.centers) if callable(self.centers) else self.centers
        by_element = bool(self.pooling and self.pooling.species)
        settings = zip(self.NEWER_SETTINGS, (self.sparse, centers, by_element), strict=True)
        return {name: value for name, value in settings if value}

    def describe(self) -> Settings:
        names = "derivatives", "strain", "compress", "skip_bad"
        return {
            "content": "features",
            "descriptor": json.loads(self.acsf.to_json()),
            "pool": self.pooling and self.pooling.how,
            **{name: getattr(self, name) for name in names},
            **self._newer_settings(),
        }

    def attributes(self) -> Attributes:
        newer = {name: json.dumps(value) for name, value in self._newer_settings().items()}
        return {
            "content": "features",
            "format_version": 2 if newer else descriptor_version(self.acsf),
            "descriptor": self.acsf.to_json(),
            **({"pool": self.pooling.how} if self.pooling else {}),
            **newer,
        }

    def header(self) -> list[Arrays]:
        """Every dataset with no rows yet, so that even an empty file has them."""
        nothing, names = Structures.concatenate([]), np.empty(0, TEXT)
        constants: Arrays = {"skipped/ids": names, "skipped/reasons": names}
        if self.sparse:  # with many elements, the columns' names would outweigh a part's rows
            widths = np.tile(
                np.diff(self.acsf.block_edges), self.pooling.n_slots if self.pooling else 1
            )
            constants["block_edges"] = np.append(0, np.cumsum(widths))
        else:
            columns = self.acsf.columns
            named = self.pooling.column_names(columns) if self.pooling else columns
            constants["columns"] = np.array(named, TEXT)
        return [*self.compute(nothing, 1, Summary()), constants]

    def walk(self, batch: Structures, threads: int | None) -> Walk:
        centers = self.centers if len(batch) or self.centers is None else np.empty(0, np.int64)
        return self.acsf.engine.walk(batch, centers, threads)

    def compute(
        self,
        batch: Structures,
        threads: int | None,
        summary: Summary,
        spare_rows: Callable[[int], np.ndarray | None] = lambda count: None,
    ) -> Iterator[Arrays]:
        """Adds what it sees to `summary`. `spare_rows(n)` may give an array for n dense rows."""
        walk = self.walk(batch, threads)
        catalog = Catalog.of(self.acsf, batch, walk.centers, walk.offsets)
        pieces = self._pieces(walk, summary, spare_rows)
        if self.pooling:
            sums = self.pooling.apply(pieces, walk.offsets, catalog.numbers, threads)  # type: ignore[arg-type]
            yield matrix_arrays(FEATURES, sums if self.sparse else sums.dense(threads))
        else:
            yield from (matrix_arrays(FEATURES, rows) for rows, _ in pieces)
            if catalog.chosen_centers is not None:
                yield {"row_offsets": walk.offsets, "centers": catalog.chosen_centers}
        if self.derivatives:
            yield from self.jacobian(walk)
        yield structure_arrays(batch)

    def _pieces(
        self, walk: Walk, summary: Summary, spare_rows: Callable[[int], np.ndarray | None]
    ) -> Iterator[tuple[BlockMatrix | np.ndarray, np.ndarray]]:
        engine, start, row_bytes = self.acsf.engine, 0, self._most_row_bytes
        while True:
            stop = self._piece_end(walk.offsets, start, row_bytes)
            piece = walk.rows(start, stop)
            rows = (
                engine.compute_sparse(piece)
                if self.computes_sparse
                else engine.compute(piece, spare_rows(piece.n_rows))
            )
            summary.rows += piece.n_rows
            summary.isolated += piece.isolated
            summary.shortest = min(summary.shortest, piece.shortest)
            yield rows, piece.offsets
            if stop == walk.n_rows:
                return
            # Each piece of a shuffled box visits nearly all of its bins, so few pieces are best.
            least = max(self._most_row_bytes // _MOST_GROWTH, 1)
            start, row_bytes = stop, max(rows.nbytes // piece.n_rows, least)

    def _piece_end(self, offsets: np.ndarray, start: int, row_bytes: int) -> int:
        """The end of a structure if one is within reach."""
        unit = ROWS_IN_ONE_SUM if self.pooling else 1
        reach = start + unit * max(1, _LARGEST_PIECE // (unit * row_bytes))
        boundary = int(offsets[owner_of(offsets, reach)])
        return boundary if boundary > start or boundary == offsets[-1] else reach

    def jacobian(self, walk: Walk) -> Iterator[Arrays]:
        entries = derivatives.entry_offsets(self.acsf.engine, walk)
        most = _LARGEST_JACOBIAN_PIECE // (3 * self.typical_row_bytes)
        for span in spans(entries, most) or [slice(0, 0)]:
            rows, cuts = walk.rows(span.start, span.stop), entries[span.start : span.stop + 1]
            piece = derivatives.jacobian(
                self.acsf.engine, rows, cuts - cuts[0], self.strain, self.sparse
            )
            yield {"jacobian/atoms": piece.atoms, "jacobian/offsets": piece.entry_offsets}
            yield matrix_arrays(JACOBIAN, piece.values)
            if piece.strain is not None:
                yield matrix_arrays(STRAIN, piece.strain)
