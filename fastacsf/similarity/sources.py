"""What kernels compare: any `Rows`, a list of arrays, or single atoms' environments."""

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..data.blocks import BlockMatrix
from ..data.checksums import checksum
from ..data.elements import SYMBOLS, atomic_number
from ..data.features import Features
from ..data.ragged import Selection, offsets_from, owner_of, rows_of, spans
from ..data.rows import Rows, known_numbers
from ..errors import InputError

_READ_ROWS = 1 << 13  # at a time, of which only some may be wanted


class Source(Protocol):
    """The part of `Rows` that a comparison reads."""

    @property
    def offsets(self) -> np.ndarray: ...
    @property
    def numbers(self) -> np.ndarray | None: ...
    @property
    def ids(self) -> np.ndarray: ...
    @property
    def n_features(self) -> int: ...
    @property
    def meaning(self) -> Hashable | None: ...
    @property
    def depends_on_center(self) -> bool: ...
    def matrix(self, index: Selection) -> BlockMatrix: ...


class Listed:
    """A list of (atoms, F) arrays, which are joined only a batch at a time."""

    numbers = meaning = None
    depends_on_center = False

    def __init__(self, given: Iterable[ArrayLike], name: str) -> None:
        wanted = f"{name} must be a collection of rows, or a list of (atoms, features) arrays"
        try:
            arrays = [np.atleast_2d(x.todense() if hasattr(x, "todense") else x) for x in given]
        except (TypeError, ValueError) as error:
            raise InputError(f"{wanted} ({error})") from None
        self._arrays, self.n_features = arrays, arrays[0].shape[1] if arrays else 0
        for index, array in enumerate(arrays):
            if array.ndim != 2 or array.dtype.kind not in "biuf":
                found = f"item {index} is {array.dtype} of shape {array.shape}"
                raise InputError(f"{wanted}, but {found}")
            if array.shape[1] != self.n_features:
                widths = f"{array.shape[1]} features, but structure 0 has {self.n_features}"
                raise InputError(f"structure {index} of {name} has {widths}")
        self.offsets = offsets_from([len(array) for array in arrays])
        self.ids = np.arange(len(arrays)).astype("T")

    def matrix(self, index: Selection) -> BlockMatrix:
        arrays = self._arrays
        chosen = arrays[index] if isinstance(index, slice) else [arrays[i] for i in index]
        return BlockMatrix.of_dense(np.asarray(np.concatenate(chosen)))


class Environments:
    """Each atom of some rows as an item of its own, for any kernel or search.

    Parameters
    ----------
    rows
        Dense, sparse, stored or lazy rows. Their values are not copied.
    element
        Keep only the atoms of this element.

    Item `i` is atom `atoms[i]` of structure `owners[i]`, and has that structure's id.
    """

    def __init__(self, rows: Rows, element: str | int | None = None) -> None:
        if not isinstance(rows, Rows) or rows.centers is None:
            raise InputError("environments need a collection with a row for each atom, not pooled")
        self.rows, self._chosen = rows, np.arange(rows.offsets[-1])
        if element is not None:
            number = atomic_number(element)
            self._chosen = np.flatnonzero(known_numbers(rows.numbers) == number)
            if not len(self._chosen):
                raise InputError(f"no row is that of a {SYMBOLS[number]} atom")
        self.offsets = np.arange(len(self._chosen) + 1)
        self.owners = owner_of(rows.offsets, self._chosen)
        self.atoms = rows.centers[self._chosen]
        self.numbers = None if rows.numbers is None else rows.numbers[self._chosen]
        self.n_features, self.meaning = rows.n_features, rows.meaning
        self.depends_on_center = rows.depends_on_center

    def __len__(self) -> int:
        return len(self._chosen)

    @cached_property
    def ids(self) -> np.ndarray:
        return self.rows.ids[self.owners]

    @property
    def fingerprint(self) -> int:
        return checksum(self._chosen, self.rows.fingerprint)

    def matrix(self, index: Selection) -> BlockMatrix:
        wanted = self._chosen[index]
        if isinstance(self.rows, Features):  # no need to fetch whole structures
            return BlockMatrix.of_dense(self.rows.values[wanted])
        rising, owners = np.unique(wanted), np.unique(self.owners[index])
        parts = []
        for span in spans(offsets_from(np.diff(self.rows.offsets)[owners]), _READ_ROWS):
            fetched = np.asarray(rows_of(self.rows.offsets, owners[span])[0])
            parts.append(self.rows.matrix(owners[span])[np.flatnonzero(np.isin(fetched, rising))])
        return BlockMatrix.concatenate(parts)[np.searchsorted(rising, wanted)]


Collection: TypeAlias = Rows | Environments | Iterable[ArrayLike]
"""In a list, a vector counts as a structure with one row. So does a row of a plain matrix."""


def source_of(given: Collection, name: str) -> Source:
    return given if isinstance(given, Rows | Environments) else Listed(given, name)
