"""Sorts a descriptor's functions into groups, each with one envelope and few distinct factors."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ..terms.contracts import Formula, FormulaTypes, Function, formula_types
from ..terms.layout import Layout, Placement
from .separated import shared_rate
from .tiling import Cells, in_lots

MAX_FACTORS = 32
"""Distinct radial, or angular, factors in a three-body group. A larger grid is split."""

ANY_CENTER = -1

_ABSENT = np.iinfo(np.int32).max


class Shared(NamedTuple):
    """What the functions of a group have in common."""

    n_neighbors: int
    types: FormulaTypes  # of the envelope, the radial and the angular factor
    center: int
    scale: float
    weights: tuple[float, ...] | None
    cos_scale: float
    envelope: Formula
    rate: float | None


class Group(NamedTuple):
    """For neighbours `choices[i]`, it adds to `patterns[pattern_of[i]]`, from `columns[i]` on."""

    shared: Shared
    cutoff: float
    choices: np.ndarray
    columns: np.ndarray
    pattern_of: np.ndarray
    patterns: list[Cells]
    radials: Sequence[Formula]
    angulars: Sequence[Formula | None]


_Members: TypeAlias = list[tuple[Placement, list[int]]]
"""Placements, and which of their functions have the same `Shared`."""

_Pattern: TypeAlias = list[tuple[Function, int]]
"""Functions and their columns, counted from the first."""


def _members(layout: Layout) -> dict[Shared, _Members]:
    members: dict[Shared, _Members] = defaultdict(list)
    for placement in layout.placements:
        term, indices = placement.term, defaultdict(list)
        center = ANY_CENTER if term.center is None else layout.species.index(term.center)
        for index, f in enumerate(placement.functions):
            types = formula_types((f.envelope, f.radial, f.angular))
            of_term = term.n_neighbors, types, center, term.scale, placement.weights
            indices[Shared(*of_term, f.cos_scale, f.envelope, shared_rate(f.radial))].append(index)
        for shared, chosen in indices.items():
            members[shared].append((placement, chosen))
    return members


def _patterns(
    members: _Members, n_species: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[_Pattern]]:
    """The choices of neighbours in the order of the row, with each one's first column and pattern.

    Many elements make thousands of choices but few patterns, and only those cost Python's time.
    """
    shape = (n_species,) * members[0][0].term.n_neighbors
    flat = [np.ravel_multi_index(tuple(placement.choices.T), shape) for placement, _ in members]
    used = np.unique(np.concatenate(flat))
    starts = np.full((len(used), len(members)), _ABSENT)
    for index, (placement, _) in enumerate(members):
        starts[np.searchsorted(used, flat[index]), index] = placement.columns
    order = np.argsort(starts.min(axis=1), kind="stable")
    used, starts = used[order], starts[order]
    columns = starts.min(axis=1)
    offsets = np.where(starts == _ABSENT, _ABSENT, starts - columns[:, None])

    patterns: list[_Pattern] = []
    pattern_of, waiting = np.empty(len(used), np.int64), np.arange(len(used))
    while len(waiting):
        own = offsets[waiting[0]]
        alike = (offsets[waiting] == own).all(axis=1)
        pattern_of[waiting[alike]], waiting = len(patterns), waiting[~alike]
        present = [(*members[m], int(own[m])) for m in np.flatnonzero(own != _ABSENT)]
        patterns.append([(p.functions[i], at + i) for p, chosen, at in present for i in chosen])
    return np.transpose(np.unravel_index(used, shape)), columns, pattern_of, patterns


def _split(shared: Shared, members: _Members, n_species: int) -> Iterator[Group]:
    """Cut the grid of distinct factors into rectangles of at most `MAX_FACTORS` a side."""
    *targets, patterns = _patterns(members, n_species)
    cutoff = max(placement.term.cutoff for placement, _ in members)
    limit = MAX_FACTORS if shared.n_neighbors == 2 else sum(map(len, patterns))
    radials: dict[Formula, int] = {}
    angulars: dict[int, dict[Formula | None, int]] = defaultdict(dict)  # by lot of radials
    cells: dict[tuple[int, int], list[Cells]] = defaultdict(lambda: [[] for _ in patterns])
    for index, pattern in enumerate(patterns):
        for function, column in pattern:
            radial_lot, p = divmod(radials.setdefault(function.radial, len(radials)), limit)
            seen = angulars[radial_lot]
            angular_lot, q = divmod(seen.setdefault(function.angular, len(seen)), limit)
            cells[radial_lot, angular_lot][index].append((p, q, column))
    choices, columns, pattern_of = targets
    for i, some_radials in enumerate(in_lots(list(radials), limit)):
        for j, some_angulars in enumerate(in_lots(list(angulars[i]), limit)):
            factors = some_radials, some_angulars
            yield Group(shared, cutoff, choices, columns, pattern_of, cells[i, j], *factors)


def find_groups(layout: Layout) -> list[Group]:
    n_species = len(layout.species)
    return [g for each in _members(layout).items() for g in _split(*each, n_species)]
