"""The `picks=` of a term: which of its functions a row holds, and in which columns."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import NamedTuple, TypeAlias

from ...data.elements import SYMBOLS, atomic_number
from ...errors import InputError


class Pick(NamedTuple):
    column: int
    function: int  # with vector weights, it counts on through the copy for each component
    neighbors: tuple[str, ...]  # none if the term is weighted


Picks: TypeAlias = Sequence[Pick] | Sequence[Sequence]


def by_number(elements: Iterable[str | int]) -> tuple[str, ...]:
    return tuple(SYMBOLS[number] for number in sorted(map(atomic_number, elements)))


def _pick(given: Sequence, n_neighbors: int) -> Pick:
    match given:
        case [Integral() as column, Integral() as function, [*neighbors]]:
            if min(int(column), int(function)) >= 0 and len(neighbors) == n_neighbors:
                return Pick(int(column), int(function), by_number(neighbors))
    raise InputError(
        f"a pick is a column, a function's index and a list of {n_neighbors} elements, "
        f"not {given!r}"
    )


def stored_picks(given: object, n_neighbors: int) -> tuple[Pick, ...]:
    """In the order of their columns, so that equal selections are equal terms."""
    if not isinstance(given, list | tuple) or not given:
        raise InputError(f"picks must be a list of one or more, not {given!r}")
    return tuple(sorted(_pick(each, n_neighbors) for each in given))
