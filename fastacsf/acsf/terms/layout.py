"""Where each term's functions lie in a row, where its blocks begin, and what columns are called."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple, TypeAlias

import numpy as np

from ...errors import InputError
from .base import Term
from .checks import checked_functions
from .contracts import Function
from .picks import Pick, by_number

MAX_FEATURES = 1 << 22

MAX_BLOCKS = 1 << 16
"""A row that would have more has its blocks joined. All elements together make about 7,300."""

PAIR_ORDERS = ("rows", "columns")
"""Species pairs as 00, 01, 02, 11, 12, 22, or as 00, 01, 11, 02, 12, 22."""


class Placement(NamedTuple):
    """A term's functions go to the columns from `columns[i]` on, for neighbours `choices[i]`."""

    term: Term
    functions: Sequence[Function]
    choices: np.ndarray  # (choices, term.n_neighbors), as rising indices of species
    columns: np.ndarray  # all the same if the term is weighted
    weights: tuple[float, ...] | None = None  # by species
    weights_name: str = ""
    first_function: int = 0  # the index of `functions[0]`, as a `Pick` counts it


_ByCenter: TypeAlias = Mapping[str | int | None, Sequence[Term]]


@cache
def _neighbor_choices(n_species: int, n_neighbors: int, order: str = "rows") -> np.ndarray:
    if n_neighbors == 1:
        return np.arange(n_species)[:, None]
    if order == "rows":
        return np.transpose(np.triu_indices(n_species))
    return np.transpose(np.tril_indices(n_species))[:, ::-1]


def _is_repeated(term: Term) -> bool:
    return term.neighbors is None and not term.is_weighted


def _width(term: Term, species: Sequence[str]) -> int:
    if _is_repeated(term):
        return term.n_functions * len(_neighbor_choices(len(species), term.n_neighbors))
    return term.n_functions * max(1, len(term.weights_of(species)))


def _picked_width(by_center: _ByCenter) -> int:
    """The length of a row whose terms say where their functions go."""
    if not all(term.picked for terms in by_center.values() for term in terms):
        raise InputError("selected terms do not mix with others: join the terms first, then select")
    shared, *own = ([p.column for t in terms for p in t.picked] for terms in by_center.values())
    if any(len({*shared, *each}) < len(shared) + len(each) for each in own):
        raise InputError("two picks have the same column")
    return 1 + max(max(each, default=0) for each in (shared, *own))


def _picked_starts(terms: Sequence[Term]) -> list[int]:
    """Consecutive columns with the same neighbours share a block."""
    kinds = {p.column: (term.n_neighbors, p.neighbors) for term in terms for p in term.picked}
    edges = {0, *kinds, *(column + 1 for column in kinds)}
    return [column for column in edges if not column or kinds.get(column) != kinds.get(column - 1)]


class Layout:
    """The terms for every centre come first. Each central element's own terms follow them.

    Terms with `picks` name their own columns instead.
    """

    def __init__(self, species: Sequence[str], terms: Sequence[Term], order: str) -> None:
        self.species = species
        by_center: dict[str | int | None, list[Term]] = {center: [] for center in (None, *species)}
        for term in terms:
            picked = sorted({element for pick in term.picked for element in pick.neighbors})
            for element in (term.center, *(term.neighbors or ()), *picked):
                if element is not None and element not in species:
                    listed = ", ".join(species)
                    raise InputError(f"{element} is in a term but not in species {listed}")
            by_center[term.center].append(term)
        shared, *own = (sum(_width(t, species) for t in each) for each in by_center.values())
        is_picked = any(term.picked for term in terms)
        self.n_features = _picked_width(by_center) if is_picked else shared + max(own)
        if not self.n_features:
            raise InputError("the terms have no functions")
        if self.n_features > MAX_FEATURES:
            raise InputError(f"a row would have {self.n_features} columns, over {MAX_FEATURES}")

        self.placements: list[Placement] = []
        self._starts: list[int] = []
        for center, each in by_center.items():
            if is_picked:
                self._starts += _picked_starts(each)
                self.placements += [p for term in each for p in self._picked_placements(term)]
            else:
                column = self._place_repeated(each, 0 if center is None else shared, order)
                self._starts.append(self._place_others(each, column))
        starts = np.array(sorted(set(self._starts) - {self.n_features}), np.int64)
        joined = math.ceil(len(starts) / MAX_BLOCKS)
        self.edges = np.append(starts[::joined], self.n_features)
        self.edges.setflags(write=False)

    def _place_repeated(self, terms: Sequence[Term], column: int, order: str) -> int:
        """One block for each choice of neighbours. Returns the next free column."""
        for n_neighbors in (1, 2):
            together = [t for t in terms if _is_repeated(t) and t.n_neighbors == n_neighbors]
            if not together:
                continue
            choices = _neighbor_choices(len(self.species), n_neighbors, order)
            width = sum(term.n_functions for term in together)
            columns = column + width * np.arange(len(choices))
            self._starts += columns.tolist()
            for term in together:
                self.placements.append(Placement(term, checked_functions(term), choices, columns))
                columns = columns + term.n_functions
            column += width * len(choices)
        return column

    def _place_others(self, terms: Sequence[Term], column: int) -> int:
        """Consecutive terms with the same neighbours share a block."""
        others = (term for term in terms if not _is_repeated(term))
        for _, together in groupby(others, lambda t: (t.n_neighbors, sorted(t.neighbors or ()))):
            self._starts.append(column)
            for term in together:
                self.placements += self._placements_from(term, column)
                column += _width(term, self.species)
        return column

    def _placements_from(self, term: Term, column: int) -> Iterator[Placement]:
        functions = checked_functions(term)
        if term.neighbors is not None:
            choice = sorted(map(self.species.index, term.neighbors))
            yield Placement(term, functions, np.array([choice]), np.array([column]))
        choices = _neighbor_choices(len(self.species), term.n_neighbors)
        weightings = term.weights_of(self.species)
        for index, weights in enumerate(weightings):
            columns = np.full(len(choices), column + index * len(functions))
            name = "weighted" if len(weightings) == 1 else f"weighted[{index}]"
            yield Placement(
                term, functions, choices, columns, weights, name, index * len(functions)
            )

    def _picked_placements(self, term: Term) -> Iterator[Placement]:
        """One for each function, with all of its choices of neighbours, however many there are."""
        functions = checked_functions(term)
        weighted = list(self._placements_from(term, 0)) if term.is_weighted else []
        repeats: Counter[tuple[int, tuple[str, ...]]] = Counter()  # a placement lists a choice once
        lots: dict[tuple[int, int], list[Pick]] = defaultdict(list)
        for pick in term.picked:
            lots[pick.function, repeats[pick[1:]]].append(pick)
            repeats[pick[1:]] += 1
        for (function, _), picks in sorted(lots.items()):
            component, index = divmod(function, len(functions))
            if component >= max(len(weighted), 1):
                raise InputError(f"{type(term).__name__} has no function {function} to pick")
            columns = np.array([pick.column for pick in picks])
            if weighted:
                whole = weighted[component]
                placement = whole._replace(columns=columns.repeat(len(whole.choices)))
            else:
                choices = np.array([sorted(map(self.species.index, p.neighbors)) for p in picks])
                placement = Placement(term, functions, choices, columns)
            yield placement._replace(functions=[functions[index]], first_function=function)

    def contents(self, columns: Sequence[int]) -> Iterator[tuple[Term, Pick]]:
        """What these columns hold, for any central element."""
        is_wanted = np.zeros(self.n_features, bool)
        is_wanted[columns] = True
        for placement in self.placements:
            is_weighted = placement.weights is not None
            firsts = placement.columns[:1] if is_weighted else placement.columns
            filled = firsts[:, None] + np.arange(len(placement.functions))
            for choice, index in np.argwhere(is_wanted[filled]).tolist():
                chosen = () if is_weighted else placement.choices[choice]
                neighbors = by_number(self.species[each] for each in chosen)
                column, function = int(filled[choice, index]), placement.first_function + index
                yield placement.term, Pick(column, function, neighbors)

    def neighbor_names(self, placement: Placement) -> dict[int, str]:
        """Such as `H-C`, by the first column of each copy of the placement's functions."""
        if placement.weights is not None:
            return {int(placement.columns[0]): placement.weights_name}
        names = ("-".join(self.species[i] for i in choice) for choice in placement.choices.tolist())
        return dict(zip(placement.columns.tolist(), names, strict=True))

    def shared_blocks(self) -> dict[int, str]:
        """The neighbours of each block that all central elements share, by its first column."""
        names: dict[int, str] = {}
        for placement in self.placements:
            if placement.term.center is None:
                names |= self.neighbor_names(placement)
        return {column: names[column] for column in self.edges.tolist() if column in names}

    def column_names(self) -> tuple[str, ...]:
        """A column that differs from one central element to the next lists each meaning."""
        meanings: list[list[str]] = [[] for _ in range(self.n_features)]
        for placement in self.placements:
            term = placement.term
            kind = "radial" if term.n_neighbors == 1 else "angular"
            center = f"{term.center}: " if term.center else ""
            for first, who in self.neighbor_names(placement).items():
                prefix = f"{center}{kind} {who} Rc={term.cutoff:g}"
                for column, function in enumerate(placement.functions, first):
                    meanings[column].append(f"{prefix} {function.label}")
        return tuple(" | ".join(names) for names in meanings)
