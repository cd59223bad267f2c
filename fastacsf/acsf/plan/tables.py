"""Turns groups of functions into the flat tables that the loops read.

A *stage* holds all functions that use the same formulas, and is what gets compiled. Within it, a
*group* shares one envelope and one list of distinct factors, so each factor is evaluated once per
triple however many columns use it. A *target* is where a group's sums go for one choice of
neighbour species.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from ...data.ragged import offsets_from
from ..terms.contracts import Formula, FormulaTypes, with_members
from ..terms.formulas import is_closed
from .groups import Group
from .ladders import Ladders, can_use_ladders, plan_ladders
from .moments import Moments, can_use_moments, plan_moments
from .separated import separated_if_exact
from .tiling import cheapest_tiling, tile_table

Stacked: TypeAlias = tuple
"""One formula whose parameters are arrays, with an entry for each of several formulas."""

GROUP = np.dtype(
    [
        ("center", "i8"),
        ("closed", "i8"),  # whether the cutoff also applies between the two neighbours
        ("cutoff", "f8"),
        ("cos_scale", "f8"),
        *((name, "u4") for name in ("first_radial", "n_radial", "first_angular", "n_angular")),
    ],
    align=True,
)


class NoShortcut(NamedTuple):
    """It compiles to nothing."""


Shortcut: TypeAlias = Moments | Ladders | NoShortcut
"""Tables for a quicker way to the values of a centre with many neighbours."""


class Stage(NamedTuple):
    groups: np.ndarray
    targets: np.ndarray  # by group and neighbour species, flattened
    tiles: np.ndarray
    n_species: int
    envelope: Stacked  # by group
    radial: Stacked  # two bodies: by tile and lane. Three bodies: by factor
    angular: Stacked
    shortcut: Shortcut


class Plan(NamedTuple):
    pair_stages: tuple[Stage, ...]
    triple_stages: tuple[Stage, ...]


def _stack(formulas: Sequence, dtype: np.dtype) -> Stacked:
    first = formulas[0]
    if not isinstance(first, tuple):
        return np.array(formulas, dtype)  # type: ignore[return-value]
    members = [_stack(values, dtype) for values in zip(*formulas, strict=True)]
    return with_members(first, members)


def _group_table(groups: Sequence[Group]) -> np.ndarray:
    rows, first_radial, first_angular = [], 0, 0
    for group in groups:
        shared, n_radial, n_angular = group.shared, len(group.radials), len(group.angulars)
        closed = is_closed(shared.envelope) or all(map(is_closed, group.radials))
        factors = first_radial, n_radial, first_angular, n_angular
        rows.append((shared.center, closed, group.cutoff, shared.cos_scale, *factors))
        first_radial, first_angular = first_radial + n_radial, first_angular + n_angular
    return np.array(rows, GROUP)


def _target_table(
    groups: Sequence[Group], tile_offsets: np.ndarray, n_species: int, dtype: np.dtype
) -> np.ndarray:
    """`tile_offsets` cuts the stage's tiles by pattern. Targets of one pattern share its tiles."""
    counters = [(name, "u4") for name in ("first_tile", "last_tile", "column")]
    target = np.dtype([*counters, ("scale", dtype)], align=True)
    table = np.zeros((len(groups), *[n_species] * groups[0].shared.n_neighbors), target)
    first_pattern = 0
    for own, group in zip(table, groups, strict=True):
        weights = np.array(group.shared.weights or [1.0] * n_species)
        patterns = first_pattern + group.pattern_of
        targets = np.empty(len(patterns), target)
        targets["first_tile"] = tile_offsets[patterns]
        targets["last_tile"] = tile_offsets[patterns + 1]
        targets["column"] = group.columns
        targets["scale"] = group.shared.scale * weights[group.choices].prod(axis=1)
        own[tuple(group.choices.T)] = own[tuple(group.choices.T[::-1])] = targets
        first_pattern += len(group.patterns)
    return table.ravel()


def _shortcut(
    groups: Sequence[Group], tile_offsets: np.ndarray, n_species: int, dtype: np.dtype
) -> Shortcut:
    if any(map(can_use_moments, groups)):
        return plan_moments(groups, n_species, dtype)
    return plan_ladders(groups, tile_offsets, dtype) if can_use_ladders(groups) else NoShortcut()


def _stage(groups: Sequence[Group], n_species: int, dtype: np.dtype) -> Stage:
    n_neighbors, table = groups[0].shared.n_neighbors, _group_table(groups)
    patterns = [cells for group in groups for cells in group.patterns]
    shape, covers = cheapest_tiling(patterns, n_neighbors, dtype)
    tile_offsets = offsets_from(list(map(len, covers)))
    radials: Sequence[Formula]
    if n_neighbors == 1:
        owners = [group for group in groups for _ in group.patterns]
        each = zip(owners, covers, strict=True)
        radials = [g.radials[p] for g, cover in each for tile in cover for p in tile.radial]
    else:
        listed = [radial for group in groups for radial in group.radials]
        padded = listed + listed[:1] * shape[0]  # for a load of a tile's worth
        radials = separated_if_exact(padded, table["cutoff"].max(), dtype)
    return Stage(
        table,
        _target_table(groups, tile_offsets, n_species, dtype),
        tile_table([tile for cover in covers for tile in cover], shape),
        n_species,
        _stack([group.shared.envelope for group in groups], dtype),
        _stack(radials, dtype),
        _stack([angular for group in groups for angular in group.angulars], dtype),
        _shortcut(groups, tile_offsets, n_species, dtype),
    )


def build_plan(groups: Sequence[Group], n_species: int, dtype: np.dtype) -> Plan:
    def stages(n_neighbors: int) -> tuple[Stage, ...]:
        by_types: dict[FormulaTypes, list[Group]] = defaultdict(list)
        for group in groups:
            if group.shared.n_neighbors == n_neighbors:
                by_types[group.shared.types].append(group)
        # A fixed order of stages lets descriptors with the same formulas share compiled code.
        return tuple(_stage(by_types[key], n_species, dtype) for key in sorted(by_types, key=repr))

    return Plan(stages(1), stages(2))
