"""What the searches return, and the table of pairs that they build it from."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from ...errors import InputError

Advance: TypeAlias = Callable[[int], None] | None
"""Told of each amount of work done, as for a progress bar."""

PAIR = np.dtype([("first", "u4"), ("second", "u4"), ("square", "f8"), ("value", "f8")])
"""Two structures, their squared distance and their kernel."""


def pair_table(
    first: np.ndarray, second: np.ndarray, values: np.ndarray, squares: np.ndarray
) -> np.ndarray:
    table = np.empty(values.shape, PAIR)
    table["first"], table["second"] = first, second
    table["value"], table["square"] = values, squares
    return table


def joined(tables: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([np.empty(0, PAIR), *tables])


class _Noted:
    """What a result knows beyond the fields that it unpacks to."""

    atoms: np.ndarray | None = None
    """In a search over `Environments`: for each of `indices`, the atom within its structure."""

    recall: float | None = None
    """With a shortlist: the share of a sample's exact results that it found."""

    def noting(self, atoms: np.ndarray | None, recall: float | None = None) -> Self:
        self.atoms, self.recall = atoms, recall
        return self


class _Picks(NamedTuple):
    indices: np.ndarray
    ids: np.ndarray
    distances: np.ndarray


class _Matches(NamedTuple):
    indices: np.ndarray
    ids: np.ndarray
    distances: np.ndarray
    similarities: np.ndarray


class _Groups(NamedTuple):
    indices: np.ndarray
    ids: np.ndarray
    groups: np.ndarray


class Selection(_Picks, _Noted):
    """In the order chosen. Each distance is to the nearest earlier choice, or given structure."""


class Neighbors(_Matches, _Noted):
    """A row for each query, nearest first."""


class Duplicates(_Matches, _Noted):
    """A row for each pair, sorted by index."""


class Unique(_Groups, _Noted):
    """The structures to keep. For every structure, `groups` has the index of the one that stands
    for it. With two collections that is an index into the second, or −1 for one that is kept."""


def distances_from(squares: np.ndarray) -> np.ndarray:
    # Best match and REMatch are not positive definite, so a square can be slightly negative.
    return np.sqrt(np.maximum(squares, 0))


def checked_count(name: str, count: object, low: int, high: float) -> int:
    if high < low:
        raise InputError("there are too few structures to choose from")
    if not isinstance(count, int | np.integer) or not low <= count <= high:
        allowed = f"from {low} to {high}" if high < np.inf else f"of at least {low}"
        raise InputError(f"{name} must be a whole number {allowed}, not {count!r}")
    return int(count)
