"""Where each term's functions lie in a row, where its blocks begin, and what columns are called."""

import math
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from .base import Term
from .checks import checked_functions
from .contracts import Function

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


class Layout:
    """The terms for every centre come first. Each central element's own terms follow them."""

    def __init__(self, species: Sequence[str], terms: Sequence[Term], order: str) -> None:
        self.species = species
        by_center: dict[str | int | None, list[Term]] = {center: [] for center in (None, *species)}
        for term in terms:
            for element in (term.center, *(term.neighbors or ())):
                if element is not None and element not in species:
                    listed = ", ".join(species)
                    raise InputError(f"{element} is in a term but not in species {listed}")
            by_center[term.center].append(term)
        shared, *own = (sum(_width(t, species) for t in each) for each in by_center.values())
        self.n_features = shared + max(own)
        if not self.n_features:
            raise InputError("the terms have no functions")
        if self.n_features > MAX_FEATURES:
            raise InputError(f"a row would have {self.n_features} columns, over {MAX_FEATURES}")

        self.placements: list[Placement] = []
        self._starts: list[int] = []
        for center, each in by_center.items():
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
            yield Placement(term, functions, choices, columns, weights, name)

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
