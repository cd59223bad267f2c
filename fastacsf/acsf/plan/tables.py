"""Turns blocks of functions into the flat tables that the kernels read.

A *stage* holds all functions that use the same formulas, and is what gets compiled. Within it, a
*group* shares one envelope and one list of distinct factors, so each factor is evaluated once per
triple however many columns use it.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...data.elements import atomic_number
from ...data.ragged import offsets_from
from ..terms.formulas import OfThirdSide
from ..terms.layout import Block, neighbor_choices
from .separated import separated_if_exact, shared_rate
from .tiling import Cells, cheapest_tiling, pieces, tile_table

MAX_FACTORS = 32
"""Distinct radial, or angular, factors in a group. A larger grid is split into several groups."""


ANY_CENTER = -1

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


def _block_record(dtype: np.dtype) -> np.dtype:
    counters = [(name, "u4") for name in ("first_tile", "last_tile", "column")]
    return np.dtype([*counters, ("scale", dtype)], align=True)


class Stage(NamedTuple):
    groups: np.ndarray
    blocks: np.ndarray  # by group and neighbour species, flattened
    tiles: np.ndarray
    n_species: int
    envelope: Any  # formulas whose parameters are arrays, by group
    radial: Any  # two bodies: by tile and lane. Three bodies: by factor
    angular: Any


class Plan(NamedTuple):
    pair_stages: tuple[Stage, ...]
    triple_stages: tuple[Stage, ...]


class _Key(NamedTuple):
    """What the functions of a group have in common."""

    center: int
    scale: float
    weighted: bool
    cos_scale: float
    envelope: Any
    rate: float | None


def _is_closed(formula: Any) -> bool:
    return isinstance(getattr(formula, "rest", None), OfThirdSide)


def _formula_types(formula: Any) -> Any:
    if not isinstance(formula, tuple):
        return None
    return type(formula), tuple(map(_formula_types, formula))


def _stack(formulas: Sequence[Any], dtype: np.dtype) -> Any:
    """One formula whose parameters are the arrays of all the given ones' parameters."""
    if not isinstance(formulas[0], tuple):
        return np.array(formulas, dtype)
    members = (_stack(values, dtype) for values in zip(*formulas, strict=True))
    return getattr(formulas[0], "_make", tuple)(members)


Members = dict[tuple[int, ...], list[tuple[Block, tuple[int, ...]]]]
"""For each choice of neighbours, its blocks, and which of their functions are in the group."""


class _StageBuilder:
    def __init__(self, numbers: Sequence[int], n_neighbors: int, dtype: np.dtype) -> None:
        self.numbers, self.n_neighbors, self.dtype = numbers, n_neighbors, dtype
        self.groups: list[tuple[Any, ...]] = []
        self.blocks: list[np.ndarray] = []  # until `finish`, they list patterns instead of tiles
        self.patterns: list[Cells] = []
        self.envelopes: list[Any] = []
        self.radials: list[Any] = []
        self.angulars: list[Any] = []

    def add(self, key: _Key, members: Members) -> None:
        used = {id(b.functions): (b.functions, i) for each in members.values() for b, i in each}
        functions = [listed[i] for listed, indices in used.values() for i in indices]
        limit = MAX_FACTORS if self.n_neighbors == 2 else len(functions)
        for radials in pieces(list(dict.fromkeys(f.radial for f in functions)), limit):
            wanted = dict.fromkeys(f.angular for f in functions if f.radial in radials)
            for angulars in pieces(list(wanted), limit):
                self._add_group(key, members, radials, angulars)

    def _add_group(self, key: _Key, members: Members, radials: Any, angulars: Any) -> None:
        cutoff = max(block.term.cutoff for each in members.values() for block, _ in each)
        closed = _is_closed(key.envelope) or all(map(_is_closed, radials))
        factors = len(self.radials), len(radials), len(self.angulars), len(angulars)
        # Three-body tiles count factors from their group's; two-body ones from the stage's.
        origin = len(self.radials) if self.n_neighbors == 1 else 0
        self.groups.append((key.center, closed, cutoff, key.cos_scale, *factors))
        self.envelopes.append(key.envelope)
        self.radials += radials
        self.angulars += angulars
        table = np.zeros((len(self.numbers),) * self.n_neighbors, _block_record(self.dtype))
        known: dict[Any, int] = {}  # blocks of one pattern share their tiles
        for choice, each in members.items():
            first = min(block.column for block, _ in each)
            pattern = tuple((id(block.functions), block.column - first) for block, _ in each)
            if pattern not in known:
                known[pattern] = len(self.patterns)
                placed = [(b.functions[i], b.column - first + i) for b, kept in each for i in kept]
                self.patterns.append(
                    [
                        (origin + radials.index(f.radial), angulars.index(f.angular), column)
                        for f, column in placed
                        if f.radial in radials and f.angular in angulars
                    ]
                )
            weight = np.prod([self.numbers[i] for i in choice]) if key.weighted else 1
            index = known[pattern]
            table[choice] = table[choice[::-1]] = (index, index + 1, first, key.scale * weight)
        self.blocks.append(table.ravel())

    def finish(self) -> Stage:
        shape, covers = cheapest_tiling(self.patterns, self.n_neighbors, self.dtype)
        tiles = [tile for cover in covers for tile in cover]
        groups = np.array(self.groups, GROUP)
        blocks = np.concatenate(self.blocks, dtype=self.blocks[0].dtype)
        for bound in ("first_tile", "last_tile"):
            blocks[bound] = offsets_from(list(map(len, covers)))[blocks[bound]]
        radials: Sequence[Any]
        if self.n_neighbors == 1:
            radials = [self.radials[p] for tile in tiles for p in tile.radial]
        else:
            padded = self.radials + self.radials[:1] * shape[0]  # for a load of a tile's worth
            radials = separated_if_exact(padded, groups["cutoff"].max(), self.dtype)
        formulas = (_stack(each, self.dtype) for each in (self.envelopes, radials, self.angulars))
        return Stage(groups, blocks, tile_table(tiles, shape), len(self.numbers), *formulas)


def _split(block: Block, species: Sequence[str]) -> dict[tuple[Any, _Key], list[int]]:
    """The indices of a block's functions, by stage and group."""
    term, parts = block.term, defaultdict(list)
    center = ANY_CENTER if term.center is None else species.index(term.center)
    for index, function in enumerate(block.functions):
        formulas = function.envelope, function.radial, function.angular
        shared = function.cos_scale, function.envelope, shared_rate(function.radial)
        key = _Key(center, term.scale, term.weighted, *shared)
        parts[(term.n_neighbors, _formula_types(formulas)), key].append(index)
    return parts


def build_plan(species: Sequence[str], blocks: Sequence[Block], dtype: np.dtype) -> Plan:
    members: dict[tuple[Any, _Key], Members] = defaultdict(lambda: defaultdict(list))
    splits = {id(b.functions): b for b in blocks}
    parts = {listed: _split(block, species) for listed, block in splits.items()}
    for block in blocks:
        choices = [block.neighbors] if block.neighbors else None
        for group, indices in parts[id(block.functions)].items():
            for choice in choices or neighbor_choices(len(species), block.term.n_neighbors):
                members[group][choice].append((block, tuple(indices)))

    builders: dict[Any, _StageBuilder] = {}
    numbers = [atomic_number(symbol) for symbol in species]
    for (stage, key), group_members in members.items():
        builders.setdefault(stage, _StageBuilder(numbers, stage[0], dtype)).add(key, group_members)
    # A fixed order of stages lets descriptors with the same formulas share compiled code.
    ordered = [builders[stage] for stage in sorted(builders, key=repr)]
    return Plan(*(tuple(b.finish() for b in ordered if b.n_neighbors == n) for n in (1, 2)))
