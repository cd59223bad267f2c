"""Turns blocks of functions into the flat tables that the kernels read.

A *stage* holds all functions that use the same formulas, and is what gets compiled. Within it, a
*group* shares one envelope and one list of distinct factors, so each factor is evaluated once per
triple however many columns use it. A *strip* is the few columns that one vector store writes.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..elements import atomic_number
from ..runtime.simd import width_of
from .layout import Block, neighbor_choices
from .term import Function

MAX_FACTORS = 32
"""Distinct radial, or angular, factors in a group. A larger grid is split into several groups."""

QUAD = 4
ANY_CENTER = -1

GROUP = np.dtype(
    [
        ("center", "i8"),
        ("cutoff", "f8"),
        ("cos_scale", "f8"),
        *((name, "u4") for name in ("first_radial", "n_radial", "first_angular", "n_angular")),
    ],
    align=True,
)


def _block_record(dtype: np.dtype) -> np.dtype:
    counters = [(name, "u4") for name in ("first_strip", "last_strip", "column")]
    return np.dtype([*counters, ("scale", dtype)], align=True)


def _strip_record(width: int) -> np.dtype:
    # `columns` count from the block's. `dense` marks a full strip of consecutive columns.
    scalars = [(name, "u4") for name in ("count", "dense", "radial")]
    return np.dtype([*scalars, ("angular", "u4", QUAD), ("columns", "u4", width)], align=True)


class Stage(NamedTuple):
    groups: np.ndarray
    blocks: np.ndarray  # by group and neighbour species, flattened
    strips: np.ndarray
    n_species: int
    envelope: Any  # formulas whose parameters are arrays, by group
    radial: Any  # two bodies: by strip and lane. Three bodies: by factor
    angular: Any


class Plan(NamedTuple):
    pair_stages: tuple[Stage, ...]
    triple_stages: tuple[Stage, ...]


class _Strip(NamedTuple):
    columns: Sequence[int]
    radial: int = 0
    angular: Sequence[int] = (0,)


class _Key(NamedTuple):
    """What the functions of a group have in common."""

    center: int
    scale: float
    weighted: bool
    cos_scale: float
    envelope: Any


def _formula_types(formula: Any) -> Any:
    if not isinstance(formula, tuple):
        return None
    return type(formula), tuple(map(_formula_types, formula))


def _stack(formulas: Sequence[Any], dtype: np.dtype) -> Any:
    """One formula whose parameters are the arrays of all the given ones' parameters."""
    if not isinstance(formulas[0], tuple):
        return np.array(formulas, dtype)
    return type(formulas[0])(*(_stack(values, dtype) for values in zip(*formulas, strict=True)))


def _pieces(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[at : at + size] for at in range(0, len(items), size)]


def _padded(items: Sequence[Any], size: int) -> list[Any]:
    return [*items, *[items[0]] * (size - len(items))]


def _triple_strips(cells: Iterable[tuple[int, int, int]]) -> Iterator[_Strip]:
    """Cover (radial, angular, column) cells with pairs of strips that share their angular factors."""
    by_radial, by_quad = defaultdict(list), defaultdict(list)
    for radial, angular, column in cells:
        by_radial[radial].append((angular, column))
    for radial, entries in by_radial.items():
        for quad in _pieces(entries, QUAD):
            angulars, columns = zip(*quad, strict=True)
            by_quad[angulars].append(_Strip(columns, radial, angulars))
    for strips in by_quad.values():
        yield from strips
        if len(strips) % 2:
            yield strips[-1]._replace(columns=())


Members = dict[tuple[int, ...], list[tuple[Block, tuple[int, ...]]]]
"""For each choice of neighbours, its blocks, and which of their functions are in the group."""


class _StageBuilder:
    def __init__(self, numbers: Sequence[int], n_neighbors: int, dtype: np.dtype) -> None:
        self.numbers, self.n_neighbors, self.dtype = numbers, n_neighbors, dtype
        self.width = width_of(dtype) if n_neighbors == 1 else QUAD
        self.groups: list[tuple[Any, ...]] = []
        self.blocks: list[np.ndarray] = []
        self.strips: list[_Strip] = []
        self.envelopes: list[Any] = []
        self.radials: list[Any] = []
        self.angulars: list[Any] = []

    def add(self, key: _Key, members: Members) -> None:
        if self.n_neighbors == 1:
            return self._add_group(key, members, [], [])
        used = {id(b.functions): (b.functions, i) for each in members.values() for b, i in each}
        functions = [listed[i] for listed, indices in used.values() for i in indices]
        for radials in _pieces(list(dict.fromkeys(f.radial for f in functions)), MAX_FACTORS):
            wanted = dict.fromkeys(f.angular for f in functions if f.radial in radials)
            for angulars in _pieces(list(wanted), MAX_FACTORS):
                self._add_group(key, members, radials, angulars)

    def _add_group(self, key: _Key, members: Members, radials: Any, angulars: Any) -> None:
        cutoff = max(block.term.cutoff for each in members.values() for block, _ in each)
        factors = len(self.radials), len(radials), len(self.angulars), len(angulars)
        self.groups.append((key.center, cutoff, key.cos_scale, *factors))
        self.envelopes.append(key.envelope)
        self.radials += radials
        self.angulars += angulars
        table = np.zeros((len(self.numbers),) * self.n_neighbors, _block_record(self.dtype))
        known: dict[Any, tuple[int, int]] = {}  # blocks of one pattern share their strips
        for choice, each in members.items():
            first = min(block.column for block, _ in each)
            pattern = tuple((id(block.functions), block.column - first) for block, _ in each)
            if pattern not in known:
                cells = [(b.functions[i], b.column - first + i) for b, kept in each for i in kept]
                start = len(self.strips)
                self._add_strips(cells, radials, angulars)
                known[pattern] = start, len(self.strips)
            weight = np.prod([self.numbers[i] for i in choice]) if key.weighted else 1
            table[choice] = table[choice[::-1]] = (*known[pattern], first, key.scale * weight)
        self.blocks.append(table.ravel())

    def _add_strips(self, cells: list[tuple[Function, int]], radials: Any, angulars: Any) -> None:
        if self.n_neighbors == 2:
            self.strips += _triple_strips(
                (radials.index(function.radial), angulars.index(function.angular), column)
                for function, column in cells
                if function.radial in radials and function.angular in angulars
            )
            return
        for piece in _pieces(cells, self.width):
            self.strips.append(_Strip([column for _, column in piece]))
            self.radials += _padded([function.radial for function, _ in piece], self.width)

    def _strip_row(self, strip: _Strip) -> tuple[Any, ...]:
        columns = _padded(strip.columns or (0,), self.width)
        dense = columns == list(range(columns[0], columns[0] + self.width))
        return len(strip.columns), dense, strip.radial, _padded(strip.angular, QUAD), columns

    def finish(self) -> Stage:
        return Stage(
            np.array(self.groups, GROUP),
            np.concatenate(self.blocks, dtype=self.blocks[0].dtype),
            np.array(list(map(self._strip_row, self.strips)), _strip_record(self.width)),
            len(self.numbers),
            *(_stack(f or [0], self.dtype) for f in (self.envelopes, self.radials, self.angulars)),
        )


def _split(block: Block, species: Sequence[str]) -> dict[tuple[Any, _Key], list[int]]:
    """The indices of a block's functions, by stage and group."""
    term, parts = block.term, defaultdict(list)
    center = ANY_CENTER if term.center is None else species.index(term.center)
    for index, function in enumerate(block.functions):
        formulas = function.envelope, function.radial, function.angular
        key = _Key(center, term.scale, term.weighted, function.cos_scale, function.envelope)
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
