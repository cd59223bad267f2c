"""`Catalog`: what some rows are, apart from their values. Every slice and join keeps it."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeAlias

import numpy as np

from ..errors import InputError
from . import ragged
from .pooling import Pooling
from .structures import TEXT, Structures

if TYPE_CHECKING:
    from .rows import Rows

Labels: TypeAlias = Mapping[str, np.ndarray]


class DescriptorTerm(Hashable, Protocol):
    @property
    def center(self) -> str | int | None: ...


class Descriptor(Protocol):
    """What a collection of rows knows of the `ACSF` that made it."""

    @property
    def species(self) -> tuple[str, ...]: ...
    @property
    def terms(self) -> tuple[DescriptorTerm, ...]: ...
    @property
    def pair_order(self) -> str: ...
    @property
    def dtype(self) -> np.dtype: ...
    @property
    def n_features(self) -> int: ...

    def to_json(self) -> str: ...
    def compute(
        self,
        structures: Structures,
        centers: np.ndarray | None,
        *,
        threads: int | None,
        sparse: bool,
    ) -> Rows: ...


def depends_on_center(acsf: Descriptor | None) -> bool:
    """Whether a column means one function for one central element, and another for the next."""
    return acsf is not None and any(term.center is not None for term in acsf.terms)


def meaning_of(
    acsf: Descriptor | None, pooling: Pooling | None, is_standardized: bool = False
) -> Hashable | None:
    """Equal for two collections exactly if their columns are the same functions."""
    if acsf is None:
        return None
    return acsf.species, acsf.terms, acsf.pair_order, pooling, is_standardized


def joined_labels(each: Sequence[Labels]) -> dict[str, np.ndarray]:
    """Those that all have, with one type and shape."""

    def layouts(labels: Labels) -> set[Hashable]:
        return {(name, values.dtype.kind, values.shape[1:]) for name, values in labels.items()}

    shared = set.intersection(*map(layouts, each))
    names = [name for name, values in each[0].items() if layouts({name: values}) <= shared]
    return {name: np.concatenate([labels[name] for labels in each]) for name in names}


class Catalog(NamedTuple):
    offsets: np.ndarray  # cut the rows into structures
    atom_offsets: np.ndarray  # cut `atom_properties` into structures
    numbers: np.ndarray | None = None  # of each row's atom; None if a row is not an atom's
    chosen_centers: np.ndarray | None = None  # None if every atom has a row, or none has
    given_ids: np.ndarray | None = None  # text, or integers that stand for their text
    properties: Labels = {}  # noqa: RUF012 (never changed)
    atom_properties: Labels = {}  # noqa: RUF012
    acsf: Descriptor | None = None
    pooling: Pooling | None = None
    is_standardized: bool = False

    @classmethod
    def of(
        cls, acsf: Descriptor, structures: Structures, atoms: np.ndarray | None, offsets: np.ndarray
    ) -> Catalog:
        """For a row at each of the batch's `atoms` (None for all), cut by `offsets`."""
        numbers, centers = structures.numbers, None
        if atoms is not None:
            numbers = numbers[atoms]
            centers = atoms - np.repeat(structures.offsets[:-1], np.diff(offsets))
        labels = structures.properties, structures.atom_properties
        return cls(
            offsets, structures.offsets, numbers, centers, structures.given_ids, *labels, acsf
        )

    @property
    def size(self) -> int:
        """The number of structures."""
        return len(self.offsets) - 1

    @property
    def ids(self) -> np.ndarray:
        given = np.arange(self.size) if self.given_ids is None else self.given_ids
        return given.astype(TEXT, copy=False)

    @property
    def centers(self) -> np.ndarray | None:
        """Each row's atom, counted within its structure."""
        if self.chosen_centers is not None or self.pooling:
            return self.chosen_centers
        return ragged.places(self.offsets)

    def select(self, chosen: ragged.Selection) -> Catalog:
        rows, offsets = ragged.rows_of(self.offsets, chosen)
        atoms, atom_offsets = rows, offsets
        if self.atom_offsets is not self.offsets:
            atoms, atom_offsets = ragged.rows_of(self.atom_offsets, chosen)
        return self._replace(
            offsets=offsets,
            atom_offsets=atom_offsets,
            numbers=None if self.numbers is None else self.numbers[rows],
            chosen_centers=None if self.chosen_centers is None else self.chosen_centers[rows],
            given_ids=ragged.indices(chosen) if self.given_ids is None else self.given_ids[chosen],
            properties={name: values[chosen] for name, values in self.properties.items()},
            atom_properties={name: values[atoms] for name, values in self.atom_properties.items()},
        )

    @classmethod
    def concatenate(cls, each: Sequence[Catalog]) -> Catalog:
        if len(each) == 1:
            return each[0]
        makers = {id(one.acsf): one.acsf for one in each}.values()
        forms = {(one.pooling, one.is_standardized) for one in each}
        if len({meaning_of(acsf, None) for acsf in makers} - {None}) > 1 or len(forms) > 1:
            raise InputError(
                "these rows were made with different descriptors, or pooled or standardised "
                "differently"
            )

        def joined(field: str) -> np.ndarray | None:
            arrays = [getattr(one, field) for one in each]
            return None if any(array is None for array in arrays) else np.concatenate(arrays)

        return cls(
            ragged.joined([one.offsets for one in each]),
            ragged.joined([one.atom_offsets for one in each]),
            joined("numbers"),
            None if all(one.chosen_centers is None for one in each) else joined("centers"),
            None if all(one.given_ids is None for one in each) else joined("ids"),
            joined_labels([one.properties for one in each]),
            joined_labels([one.atom_properties for one in each]),
            None if any(acsf is None for acsf in makers) else each[0].acsf,
            each[0].pooling,
            each[0].is_standardized,
        )
