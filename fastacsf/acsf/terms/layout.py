"""Where each term's blocks lie in a row, and what the columns are called."""

from collections.abc import Iterator, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

from ...errors import InputError
from .base import Function, Term

MAX_FEATURES = 1 << 22

PAIR_ORDERS = ("rows", "columns")
"""Species pairs as 00, 01, 02, 11, 12, 22, or as 00, 01, 11, 02, 12, 22."""


class Block(NamedTuple):
    """A term's functions for one choice of neighbours, in consecutive columns."""

    term: Term
    functions: tuple[Function, ...]
    neighbors: tuple[int, ...] | None  # species indices; None for a weighted sum over all
    column: int


def neighbor_choices(
    n_species: int, n_neighbors: int, order: str = "rows"
) -> list[tuple[int, ...]]:
    choices = list(combinations_with_replacement(range(n_species), n_neighbors))
    return choices if order == "rows" else sorted(choices, key=lambda choice: choice[::-1])


def _in_row_order(
    species: Sequence[str], terms: Sequence[Term], order: str
) -> Iterator[tuple[Term, tuple[int, ...] | None]]:
    def is_repeated(term: Term) -> bool:
        return term.neighbors is None and not term.weighted

    for n_neighbors in (1, 2):
        for choice in neighbor_choices(len(species), n_neighbors, order):
            for term in terms:
                if is_repeated(term) and term.n_neighbors == n_neighbors:
                    yield term, choice
    for term in terms:
        if not is_repeated(term):
            yield term, term.neighbors and tuple(sorted(map(species.index, term.neighbors)))


def lay_out(species: Sequence[str], terms: Sequence[Term], order: str) -> list[Block]:
    """The terms for every centre come first. Each central element's own terms follow them."""
    for term in terms:
        for element in (term.center, *(term.neighbors or ())):
            if element is not None and element not in species:
                raise InputError(f"{element} is in a term but not in species {', '.join(species)}")
    functions = {id(term): tuple(term.functions()) for term in terms}
    blocks, shared = [], 0
    for center in (None, *species):
        column = shared
        own = [term for term in terms if term.center == center]
        for term, neighbors in _in_row_order(species, own, order) if own else ():
            blocks.append(Block(term, functions[id(term)], neighbors, column))
            column += len(functions[id(term)])
            if column > MAX_FEATURES:
                raise InputError(f"a row would have more than {MAX_FEATURES} columns")
        if center is None:
            shared = column
    return blocks


def row_length(blocks: Sequence[Block]) -> int:
    return max(block.column + len(block.functions) for block in blocks)


def column_names(species: Sequence[str], blocks: Sequence[Block]) -> tuple[str, ...]:
    """A column that differs from one central element to the next lists each meaning."""
    meanings: list[list[str]] = [[] for _ in range(row_length(blocks))]
    for term, functions, neighbors, first in blocks:
        kind = "radial" if term.n_neighbors == 1 else "angular"
        who = "weighted" if neighbors is None else "-".join(species[i] for i in neighbors)
        center = f"{term.center}: " if term.center else ""
        for column, function in enumerate(functions, first):
            meanings[column].append(f"{center}{kind} {who} Rc={term.cutoff:g} {function.label}")
    return tuple(" | ".join(names) for names in meanings)
