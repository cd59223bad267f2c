"""`Rows`: the one interface to a collection of rows, however it is held."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, check_choice
from . import ragged
from .blocks import BlockMatrix
from .catalog import Catalog, Descriptor, Labels, depends_on_center, meaning_of
from .checksums import checksum
from .elements import SYMBOLS, atomic_number
from .pooling import POOLS, Pooling
from .statistics import Statistics
from .structures import TEXT, Structures

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from .features import Features

ALL = slice(None)

_BATCH_BYTES = 1 << 25
_TYPICAL_SPARSE_ROW = 1024  # values; a dozen neighbour species would fill more


class Padded(NamedTuple):
    """Structures padded to the largest: with zeros in `values`, and with −1 in `numbers`."""

    values: np.ndarray  # (structures, atoms, F)
    mask: np.ndarray  # (structures, atoms), true for real atoms
    numbers: np.ndarray | None


class Rows(ABC):
    """Rows cut into structures: dense, sparse, in a file, or computed on demand.

    `rows[3]` is one structure's dense (atoms, F) array, and so is `rows["its id"]`. A slice, mask
    or list gives a collection, which keeps the descriptor, ids and labels.

    A subclass supplies `_matrix`, `_select` and what is abstract below. All else follows, and
    streams, so that no collection is ever held whole unless it is asked for.
    """

    dtype: np.dtype
    n_features: int
    is_sparse: bool
    """Whether `matrix` leaves out the blocks that a row lacks."""

    @abstractmethod
    def _matrix(self, chosen: ragged.Selection) -> BlockMatrix: ...

    @abstractmethod
    def _select(self, chosen: ragged.Selection) -> Rows: ...

    @property
    @abstractmethod
    def catalog(self) -> Catalog:
        """All that is known of the rows but their values."""

    # What the rows are

    @property
    def offsets(self) -> np.ndarray:
        """Structure `i` owns the rows `offsets[i]:offsets[i + 1]`."""
        return self.catalog.offsets

    @property
    def atom_offsets(self) -> np.ndarray:
        """Like `offsets`, for the atoms. They differ with chosen centres, or if pooled."""
        return self.catalog.atom_offsets

    @property
    def numbers(self) -> np.ndarray | None:
        """Each row's atomic number. None where a row is not an atom's."""
        return self.catalog.numbers

    @property
    def centers(self) -> np.ndarray | None:
        """Each row's atom, counted within its structure. None if pooled."""
        return self.catalog.centers

    @cached_property
    def ids(self) -> np.ndarray:
        """The structures' ids. By default, their indices in the collection that they came from."""
        return self.catalog.ids

    @property
    def properties(self) -> Labels:
        """The labels with a row for each structure."""
        return self.catalog.properties

    @property
    def atom_properties(self) -> Labels:
        """The labels with a row for each atom."""
        return self.catalog.atom_properties

    @property
    def acsf(self) -> Descriptor | None:
        """The descriptor, unless the rows came as plain arrays."""
        return self.catalog.acsf

    @property
    def pooling(self) -> Pooling | None:
        return self.catalog.pooling

    @property
    def meaning(self) -> Hashable | None:
        """Equal for two collections exactly if their rows can be compared. None if unknown."""
        return meaning_of(self.acsf, self.pooling, self.catalog.is_standardized)

    @property
    def depends_on_center(self) -> bool:
        """Whether a column's function differs between central elements, as in n2p2."""
        return depends_on_center(self.acsf) and not self.pooling

    @cached_property
    def fingerprint(self) -> int:
        """A checksum that changes with the rows, by which a job knows its input again."""
        running = checksum(self.offsets, 0 if self.numbers is None else checksum(self.numbers))
        for span in self.spans():
            matrix = self._matrix(span)
            running = checksum(matrix.values, checksum(matrix.blocks, running))
        return running

    def verify(self) -> None:  # noqa: B027 (only stored rows can be damaged)
        """Raise an error if the rows do not match their stored checksums."""

    def structures(self, index: ragged.Index = ALL) -> Structures:
        """The chosen structures, with their labels."""
        raise InputError(
            "rows in memory do not hold their structures; a dataset has .structures(index)"
        )

    # Reaching them

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def shape(self) -> tuple[int, None, int]:
        """(structures, atoms, F), with None for the axis that varies."""
        return len(self), None, self.n_features

    def __repr__(self) -> str:
        shape = int(self.offsets[-1]), self.n_features
        return f"<{type(self).__name__}: {len(self)} structures, {shape} {self.dtype}>"

    @cached_property
    def _index_by_id(self) -> dict[str, int]:
        """With −1 for an id that several structures have."""
        found: dict[str, int] = {}
        for index, name in enumerate(self.ids.tolist()):
            found[name] = -1 if name in found else index
        return found

    def index_of(self, ids: ArrayLike) -> Any:
        """The index of the structure with this id, or an array of them for a list of ids."""
        wanted, indices = np.asarray(ids, TEXT), []
        for name in wanted.ravel().tolist():
            if (index := self._index_by_id.get(name)) is None:
                raise KeyError(f"no structure has the id {name!r}")
            if index < 0:
                raise KeyError(f"more than one structure has the id {name!r}")
            indices.append(index)
        return np.array(indices, np.int64).reshape(wanted.shape) if wanted.ndim else indices[0]

    def _selection(self, index: ragged.Index) -> ragged.Selection:
        if isinstance(index, tuple) and len(index) == 2 and index[1] is Ellipsis:
            index = index[0]  # as scikit-learn splits whatever has a shape
        if not isinstance(index, slice | int) and np.asarray(index).dtype.kind in "UT":
            index = self.index_of(index)
        return ragged.selection(index, len(self))

    def matrix(self, index: ragged.Index = ALL) -> BlockMatrix:
        """The rows of the chosen structures, in memory and with nothing else."""
        return self._matrix(self._selection(index))

    @overload
    def __getitem__(self, index: int | np.integer | str) -> np.ndarray: ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, index: ragged.Index) -> Rows: ...

    def __getitem__(self, index: ragged.Index) -> np.ndarray | Rows:
        if isinstance(index, int | np.integer | str):
            return self.matrix(index).dense()
        return self._select(self._selection(index))

    def spans(self) -> list[slice]:
        """Consecutive slices of the structures, whose matrices take about 32 MB each."""
        width = min(self.n_features, _TYPICAL_SPARSE_ROW) if self.is_sparse else self.n_features
        return ragged.spans(self.offsets, _BATCH_BYTES // max(width * self.dtype.itemsize, 1))

    def batches(self) -> Iterator[Rows]:
        """All rows in order, in collections that fit in memory."""
        return map(self._select, self.spans())

    def __iter__(self) -> Iterator[np.ndarray]:
        for matrix, offsets, _ in self._stream():
            for start, stop in zip(offsets[:-1].tolist(), offsets[1:].tolist(), strict=True):
                yield matrix[start:stop].dense()

    def _stream(self) -> Iterator[tuple[BlockMatrix, np.ndarray, np.ndarray | None]]:
        """Each span's rows, with their offsets and atomic numbers. There is at least one."""
        for span in self.spans() or [slice(0, 0)]:
            yield self._matrix(span), ragged.rows_of(self.offsets, span)[1], self._numbers(span)

    def _numbers(self, chosen: ragged.Selection) -> np.ndarray | None:
        rows, _ = ragged.rows_of(self.offsets, chosen)
        return None if self.numbers is None else self.numbers[rows]

    @property
    def values(self) -> np.ndarray:
        """All rows as one dense (rows, F) array."""
        return self.matrix().dense()

    def dense(self) -> Features:
        """All rows in memory, with their zeros."""
        from .features import Features

        return Features.of(self.values, self.catalog)

    def to_scipy(self) -> csr_array:
        """All rows as one sparse (rows, F) array."""
        return self.matrix().to_scipy()

    # What training does with them

    def pool(
        self,
        how: str = "mean",
        threads: int | None = None,
        *,
        by_element: bool | None = None,
        sparse: bool = False,
    ) -> Any:
        """Each structure's rows as one row: a (structures, F) array.

        Parameters
        ----------
        how
            "sum" or "mean".
        by_element
            Pool each central element's atoms apart, into (structures, species × F). By default
            that is done only where a column's function depends on the central element.
        sparse
            Give a `scipy.sparse.csr_array`.
        """
        pooled = self._pooled(how, by_element, threads)
        if sparse:
            return BlockMatrix.concatenate(list(pooled)).to_scipy()
        result, done = None, 0
        for matrix in pooled:
            if result is None:
                result = np.zeros((len(self), matrix.shape[1]), matrix.dtype)
            matrix.fill(result[done : done + len(matrix)], threads)
            done += len(matrix)
        return result

    def _pooled(
        self, how: str, by_element: bool | None, threads: int | None
    ) -> Iterator[BlockMatrix]:
        if self.pooling is None:
            pooling = choose_pooling(how, by_element, self.acsf, self._elements)
            return (pooling.apply([(m, cuts)], cuts, z, threads) for m, cuts, z in self._stream())
        if how != self.pooling.how or by_element not in (None, bool(self.pooling.species)):
            raise InputError(f"these rows are already pooled by {self.pooling}")
        return (matrix for matrix, _, _ in self._stream())

    def _elements(self) -> tuple[str, ...]:
        return tuple(SYMBOLS[z] for z in np.unique(known_numbers(self.numbers)))

    def rows_of(self, element: str | int) -> np.ndarray:
        """The dense rows of all atoms of one element, in order."""
        number = atomic_number(element)
        chosen = [m[np.flatnonzero(known_numbers(z) == number)] for m, _, z in self._stream()]
        return BlockMatrix.concatenate(chosen).dense()

    def by_element(self) -> dict[str, np.ndarray]:
        """`rows_of` each element that occurs, by symbol."""
        return {symbol: self.rows_of(symbol) for symbol in self._elements()}

    def padded(self, index: ragged.Index = ALL) -> Padded:
        """The chosen structures, each padded to the largest."""
        chosen = self._selection(index)
        sizes = np.diff(ragged.rows_of(self.offsets, chosen)[1])
        mask = np.arange(sizes.max(initial=0)) < sizes[:, None]
        values, numbers = np.zeros((*mask.shape, self.n_features), self.dtype), None
        values[mask] = self._matrix(chosen).dense()
        if (elements := self._numbers(chosen)) is not None:
            numbers = np.full(mask.shape, -1)
            numbers[mask] = elements
        return Padded(values, mask, numbers)

    def sample(self, index: int, labels: Iterable[str]) -> dict[str, np.ndarray]:
        """One structure's dense `features`, its `numbers`, and its rows of the named labels."""
        one = self.catalog.select(self._selection(index))
        found = {**one.properties, **one.atom_properties}
        arrays = {"features": self[index]}
        if one.numbers is not None:
            arrays["numbers"] = one.numbers
        return arrays | {name: found[name] for name in labels}

    def padded_batches(self, size: int, order: ArrayLike | None = None) -> Iterator[Padded]:
        """Batches of `size` structures, in the given `order` of indices or else in their own."""
        if size < 1:
            raise InputError(f"size must be at least 1, not {size}")
        indices = np.arange(len(self)) if order is None else np.asarray(order)
        return (self.padded(indices[at : at + size]) for at in range(0, len(indices), size))

    def statistics(self) -> Statistics:
        """Each element's mean, deviation, minimum and maximum in every column."""
        batches = ((matrix, known_numbers(z)) for matrix, _, z in self._stream())
        return Statistics.of(batches, self.acsf)

    def standardized(self, statistics: Statistics | None = None) -> Rows:
        """Each element's columns centred and scaled, by these rows' statistics or the given ones.

        Centring fills in the zeros, so the result is scaled a batch at a time, when asked for.
        """
        from .views import Standardized

        return Standardized(self, statistics or self.statistics())


def known_numbers(numbers: np.ndarray | None) -> np.ndarray:
    if numbers is None:
        raise InputError("these rows are not atoms', or came without their atomic numbers")
    return numbers


def choose_pooling(
    how: str,
    by_element: bool | None,
    acsf: Descriptor | None,
    elements: Callable[[], tuple[str, ...]] = tuple,
) -> Pooling:
    """From a user's arguments. `elements` lists the species of rows that have no descriptor."""
    check_choice("pool", how, POOLS)
    if by_element is None:
        by_element = depends_on_center(acsf)
    if by_element:
        return Pooling(how, elements() if acsf is None else acsf.species)
    if depends_on_center(acsf):
        raise InputError(
            "this descriptor's columns differ between central elements, so it is pooled by element"
        )
    return Pooling(how)
