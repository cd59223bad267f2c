"""`ACSF`: the public face of a set of symmetry functions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Literal, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..data.catalog import Catalog
from ..data.elements import SYMBOLS, atomic_number
from ..data.features import Features, SparseFeatures
from ..data.gradients import Gradient, Jacobian
from ..data.rows import Rows
from ..data.structures import Structures, StructuresLike, as_structures
from ..data.units import angstroms_per
from ..data.views import LazyFeatures
from ..errors import InputError, check_choice, float_dtype, naming
from ..runtime.threads import resolve_threads
from . import config, derivatives, n2p2, n2p2_export
from .centers import Centers, resolve_centers
from .design.candidates import candidate_terms, shortest_distance
from .design.informative import Choice
from .design.sample import sample_by_element
from .engine import Engine
from .presets import Presets, Species
from .selection import Columns, selected_terms
from .terms.base import Term
from .terms.families import Radial
from .terms.layout import PAIR_ORDERS, Layout


def _symbols(species: Species) -> tuple[str, ...]:
    if isinstance(species, str) or not isinstance(species, Iterable):
        raise InputError(f"species must be a list such as ['H', 'O'], not {species!r}")
    numbers = [atomic_number(element) for element in species]
    if isinstance(species, set | frozenset):  # the order of a set differs from run to run
        numbers.sort()
    symbols = tuple(SYMBOLS[number] for number in numbers)
    if not symbols or len(set(symbols)) < len(symbols):
        raise InputError(f"species must list each element once, not {list(symbols)}")
    return symbols


@dataclass(frozen=True, init=False, repr=False)
class ACSF(Presets):
    """Symmetry functions over `species`, made of any mix of `terms`.

    A row holds the two-body blocks by species, then the three-body blocks by pair of species,
    with the terms in order inside each block. Pairs run 00, 01, 02, 11, … if `pair_order` is
    "rows", and 00, 01, 11, 02, … if it is "columns". Results have the `dtype` float32 or float64.
    """

    species: tuple[str, ...]
    terms: tuple[Term, ...]
    dtype: np.dtype
    pair_order: str

    def __init__(
        self,
        species: Species,
        terms: Iterable[Term],
        dtype: DTypeLike = "float32",
        pair_order: str = "rows",
    ) -> None:
        listed = tuple(terms) if isinstance(terms, Iterable) else (terms,)
        if not listed or not all(isinstance(term, Term) for term in listed):
            raise InputError(f"terms must be one or more of {', '.join(Term.types)}")
        check_choice("pair_order", pair_order, PAIR_ORDERS)
        symbols = _symbols(species)
        vars(self).update(species=symbols, terms=listed, pair_order=pair_order)
        vars(self).update(dtype=float_dtype(dtype), _layout=Layout(symbols, listed, pair_order))

    @classmethod
    def from_n2p2(
        cls, path: str | PathLike[str], length_unit: str | None = None, dtype: DTypeLike = "float32"
    ) -> ACSF:
        """The unscaled functions of an n2p2 `input.nn`, whose lengths are in `length_unit`.

        Each central element has its own list, in n2p2's order. Shorter rows end in zeros.
        """
        with naming(path):
            if length_unit is None:
                raise InputError(
                    "n2p2 files do not state their length unit; give --length-unit bohr or "
                    "--length-unit angstrom (in Python, length_unit=...)"
                )
            text = Path(path).read_text("utf-8-sig", errors="replace")
            return cls(*n2p2.parse(text, angstroms_per(length_unit)), dtype)

    @classmethod
    def suggest(
        cls,
        structures: StructuresLike | Iterable[Structures],
        cutoff: float = 6.0,
        count: int | None = 48,
        *,
        method: str = "cur",
        dtype: DTypeLike = "float32",
        threads: int | None = None,
    ) -> ACSF:
        """The most informative of Behler's functions for these structures, in n2p2's order.

        Parameters
        ----------
        structures
            One batch, or a stream of them such as `iread` gives. A bounded sample of each element's
            atoms is kept.
        cutoff
            That of every function, in ångström.
        count
            The columns of each central element. None keeps all that are not empty.
        method
            "cur" for a CUR decomposition, or "fps" for farthest points.
        dtype
            That of the result.
        threads
            By default, as many as this process may use.
        """
        choice = Choice.checked(count, method)
        dtype, probe = float_dtype(dtype), [Radial(cutoff)]
        samples = sample_by_element(structures)
        shortest = shortest_distance(cls(samples, probe).engine, samples.values(), threads)
        grid = cls(samples, candidate_terms(shortest, probe[0].cutoff))
        chosen = choice.of({name: grid.lazy(*sample, threads) for name, sample in samples.items()})
        return cls(samples, grid.select(chosen).in_n2p2_order().terms, dtype)

    @classmethod
    def from_json(cls, text: str | bytes) -> ACSF:
        """From the `text` that `to_json` gives."""
        return cls(**config.from_json(text))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> ACSF:
        """Read a config file that `save` wrote, or that was written by hand."""
        with naming(path):
            return cls.from_json(Path(path).read_bytes())

    def to_json(self) -> str:
        """The text of a config file."""
        return config.to_json(self.species, self.terms, self.dtype.name, self.pair_order)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a JSON config file, for `load` or for `fastacsf featurize --config`."""
        Path(path).write_text(self.to_json())

    def to_n2p2(self, path: str | PathLike[str], length_unit: str = "angstrom") -> ACSF:
        """Write an n2p2 `input.nn` with lengths in `length_unit`. Like `save`, it replaces a file.

        The result is what `from_n2p2` reads from it: the same functions, in n2p2's column order.
        """
        Path(path).write_text(n2p2_export.input_nn(self.layout, length_unit), "utf-8")
        return self.in_n2p2_order(length_unit)

    def in_n2p2_order(self, length_unit: str = "angstrom") -> ACSF:
        """What `to_n2p2` returns for this `length_unit`, with no file written."""
        text = n2p2_export.input_nn(self.layout, length_unit)
        return type(self)(*n2p2.parse(text, angstroms_per(length_unit)), self.dtype)

    def select(self, columns: Columns) -> ACSF:
        """A descriptor that computes only the given `columns` of this one, in their order.

        They are indices, a mask or a slice. A dict of those gives each central element its own,
        such as `{"H": [0, 5], "O": [1, 2, 7]}`; shorter rows then end in zeros.
        """
        return type(self)(
            self.species, selected_terms(self.layout, self.terms, columns), self.dtype
        )

    def __reduce__(self) -> tuple[type[ACSF], tuple]:
        return type(self), (self.species, self.terms, self.dtype.name, self.pair_order)

    def __repr__(self) -> str:
        return f"<ACSF: {' '.join(self.species)}, {self.n_features} {self.dtype} features>"

    @property
    def layout(self) -> Layout:
        """Each term's place in a row, for this package's own use."""
        return vars(self)["_layout"]

    @property
    def n_features(self) -> int:
        """The length of a row."""
        return self.layout.n_features

    @property
    def block_edges(self) -> np.ndarray:
        """Block `b` is the columns `block_edges[b]:block_edges[b + 1]`."""
        return self.layout.edges

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """What each column is, such as `radial H Rc=5.1 eta=19.7 Rs=0.8`."""
        return self.layout.column_names()

    @property
    def cutoff(self) -> float:
        """The longest cutoff of any term."""
        return max(term.cutoff for term in self.terms)

    @cached_property
    def engine(self) -> Engine:
        """The tables that the loops run on, for this package's own use."""
        return Engine(self.layout, self.dtype)

    @overload
    def compute(
        self,
        structures: StructuresLike,
        centers: Centers = None,
        out: np.ndarray | None = None,
        threads: int | None = None,
        sparse: Literal[False] = False,
    ) -> Features: ...

    @overload
    def compute(
        self,
        structures: StructuresLike,
        centers: Centers = None,
        out: np.ndarray | None = None,
        threads: int | None = None,
        sparse: bool = False,
    ) -> Features | SparseFeatures: ...

    def compute(
        self,
        structures: StructuresLike,
        centers: Centers = None,
        out: np.ndarray | None = None,
        threads: int | None = None,
        sparse: bool = False,
    ) -> Features | SparseFeatures:
        """One row for each atom.

        Parameters
        ----------
        structures
            `Structures`, an `ase.Atoms` or a list of them.
        centers
            The atoms that get a row: chemical symbols, a list of indices (or None) for each
            structure, a mask or indices over all atoms of the batch, or a function of the batch
            that returns any of those.
        out
            An array to fill instead of a new one.
        threads
            By default, as many as this process may use.
        sparse
            Hold only the blocks of the species that are near each atom.
        """
        if sparse and out is not None:
            raise InputError("sparse rows have no fixed size, so they take no out")
        walk = self.engine.walk(structures, centers, threads)
        catalog = Catalog.of(self, walk.structures, walk.centers, walk.offsets)
        if sparse:
            return SparseFeatures(self.engine.compute_sparse(walk), catalog)
        return Features.of(self.engine.compute(walk, out), catalog)

    def lazy(
        self, structures: StructuresLike, centers: Centers = None, threads: int | None = None
    ) -> LazyFeatures:
        """Like `compute`, but rows are computed when they are asked for, and never held whole."""
        batch = as_structures(structures)
        self.engine.species_of(batch)  # bad input is refused now, and not at the first use
        resolve_threads(threads)
        catalog = Catalog.of(self, batch, *resolve_centers(batch, centers, self.species))
        return LazyFeatures(batch, catalog, threads)

    def jacobian(
        self,
        structures: StructuresLike,
        centers: Centers = None,
        strain: bool = False,
        threads: int | None = None,
        sparse: bool = False,
    ) -> Jacobian:
        """The derivatives of the rows by the positions, and with `strain` by the strain too.

        With `sparse`, the entry for a neighbour holds only the blocks that it adds to. The other
        parameters are those of `compute`.
        """
        walk = self.engine.walk(structures, centers, threads)
        entries = derivatives.entry_offsets(self.engine, walk)
        return derivatives.jacobian(self.engine, walk, entries, strain, sparse)

    def vjp(
        self,
        structures: StructuresLike,
        cotangent: ArrayLike | Rows,
        threads: int | None = None,
        centers: Centers = None,
    ) -> Gradient:
        """The gradient of `sum(cotangent * values)`, without forming the Jacobian.

        `cotangent` has the shape (rows, F). The other parameters are those of `compute`.
        """
        walk = self.engine.walk(structures, centers, threads)
        weights = cotangent.values if isinstance(cotangent, Rows) else cotangent
        return derivatives.vjp(self.engine, walk, weights)

    def jvp(
        self,
        structures: StructuresLike,
        positions: ArrayLike | None = None,
        strain: ArrayLike | None = None,
        threads: int | None = None,
        centers: Centers = None,
    ) -> np.ndarray:
        """The change of the rows, to first order.

        `positions` (atoms, 3) and `strain` (structures, 3, 3) are the changes that cause it, each
        zero by default. The other parameters are those of `compute`.
        """
        walk = self.engine.walk(structures, centers, threads)
        return derivatives.jvp(self.engine, walk, positions, strain)

    def hvp(
        self,
        structures: StructuresLike,
        cotangent: ArrayLike | Rows,
        positions: ArrayLike | None = None,
        strain: ArrayLike | None = None,
        threads: int | None = None,
        centers: Centers = None,
    ) -> Gradient:
        """The change of `vjp` along a change of `positions` and of `strain`, to first order.

        `cotangent` is as in `vjp`, and the other parameters are those of `jvp`.
        """
        walk = self.engine.walk(structures, centers, threads)
        weights = cotangent.values if isinstance(cotangent, Rows) else cotangent
        return derivatives.hvp(self.engine, walk, weights, positions, strain)
