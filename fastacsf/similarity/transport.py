"""Best match: exact optimal transport, by successive shortest paths.

Each row supplies m units and each column takes n, so flows are whole numbers. Every path moves at
least one unit, and the search therefore ends however many similarities are tied. Columns carry
prices, and a row only ever sends flow where similarity less price is at its largest.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..runtime.jit import jit
from ..runtime.maths import lane_min, maximum, minimum, where
from ..runtime.memory import broadcast, lane, load, store
from ..runtime.simd import Vec, fold, lane_numbers, traced
from .pair import LANES, Pair, before, fill

MAX_ATOMS = 1 << 14

# Per column, and then per row:
_PRICE, _DISTANCE, _BIAS, _FROM_ROW, _DEMAND, _SENDERS = range(6)
_VIA_COLUMN, _SEARCH = 6, 7

_CLOSED = 1e300


class Exact(NamedTuple):
    """The solver has no settings."""


@traced
def _tagged(keys: Vec, columns: Vec) -> Vec:
    """Positive keys with their column in the lowest bits, so that one minimum finds both."""
    tags = (columns + 2.0**52).on_bits("and_", MAX_ATOMS - 1)
    return keys.on_bits("and_", -MAX_ATOMS).on_bits("or_", tags)


@traced
def _lowest_tag(keys: Vec) -> Any:
    lowest = fold(keys, minimum)
    return lowest.on_bits("and_", MAX_ATOMS - 1).on_bits("or_", lowest.like(2.0**52)) - 2.0**52


@jit
def _relax(pair: Pair, row: int, offset: float) -> None:
    """Offer each open column the path through `row`, of length offset − similarity + price."""
    vectors = pair.vectors
    for at in range(0, pair.m, LANES):
        length = offset - load(pair.similarity, (row, at)) + load(vectors, (_PRICE, at))
        known = load(vectors, (_DISTANCE, at))
        shorter = (length < known) & (load(vectors, (_BIAS, at)) < _CLOSED)
        store(vectors, (_DISTANCE, at), where(shorter, length, known))
        store(vectors, (_FROM_ROW, at), where(shorter, row, load(vectors, (_FROM_ROW, at))))


@jit
def _nearest_column(pair: Pair) -> int:
    best = broadcast(pair.vectors, math.inf)
    columns = lane_numbers(best)
    for at in range(0, pair.m, LANES):
        keys = load(pair.vectors, (_DISTANCE, at)) + load(pair.vectors, (_BIAS, at))
        best, columns = minimum(_tagged(keys, columns), best), columns + LANES
    return np.uint32(lane(_lowest_tag(best), 0))


@jit
def _find_path(pair: Pair, source: int, search: int) -> int:
    """Dijkstra from a row to the nearest column with demand left. Updates the prices."""
    vectors, senders, spread = pair.vectors, pair.square, pair.high - pair.low
    nearest = broadcast(vectors, math.inf)
    for at in range(0, pair.m, LANES):
        length = load(vectors, (_PRICE, at)) - load(pair.similarity, (source, at))
        nearest = minimum(length, nearest)
        store(vectors, (_DISTANCE, at), broadcast(vectors, _CLOSED))
        # The bias keeps keys positive, and makes a column with demand win a tie.
        bias = where(
            load(vectors, (_DEMAND, at)) > 0, broadcast(vectors, spread * (1 - 2e-11)), spread
        )
        store(vectors, (_BIAS, at), where(before(pair.m, at, vectors), bias, _CLOSED))
    _relax(pair, source, -lane(lane_min(nearest), 0))
    vectors[_SEARCH, source] = search
    while True:
        column = _nearest_column(pair)
        if vectors[_DEMAND, column] > 0:
            break
        start = column & -LANES
        is_it = lane_numbers(nearest) == column - start
        store(vectors, (_BIAS, start), where(is_it, _CLOSED, load(vectors, (_BIAS, start))))
        reached = vectors[_DISTANCE, column] - vectors[_PRICE, column]
        for sender in range(int(vectors[_SENDERS, column])):
            row = np.uint32(senders[column, sender])
            if vectors[_SEARCH, row] != search:
                vectors[_SEARCH, row], vectors[_VIA_COLUMN, row] = search, column
                _relax(pair, row, reached + pair.similarity[row, column])
    for at in range(0, pair.m, LANES):
        rise = maximum(vectors[_DISTANCE, column] - load(vectors, (_DISTANCE, at)), 0)
        store(vectors, (_PRICE, at), load(vectors, (_PRICE, at)) + rise)
    return column


@jit
def _send(pair: Pair, row: int, column: int, amount: float) -> None:
    """Change a flow, and keep the column's list of the rows that send to it."""
    senders, count = pair.square[column], int(pair.vectors[_SENDERS, column])
    if pair.plan[row, column] == 0:
        senders[count], count = row, count + 1
    pair.plan[row, column] += amount
    if pair.plan[row, column] == 0:
        place, count = 0, count - 1
        while senders[place] != row:
            place += 1
        senders[place] = senders[count]
    pair.vectors[_SENDERS, column] = count


@jit
def _augment(pair: Pair, source: int, target: int, supply: float) -> float:
    """Send as much as the path allows, and return that amount."""
    vectors = pair.vectors
    amount, column = min(supply, vectors[_DEMAND, target]), np.uint32(target)
    while vectors[_FROM_ROW, column] != source:
        row = np.uint32(vectors[_FROM_ROW, column])
        column = np.uint32(vectors[_VIA_COLUMN, row])
        amount = min(amount, pair.plan[row, column])
    vectors[_DEMAND, target] -= amount
    column = np.uint32(target)
    while True:
        row = np.uint32(vectors[_FROM_ROW, column])
        _send(pair, row, column, amount)
        if row == source:
            return amount
        column = np.uint32(vectors[_VIA_COLUMN, row])
        _send(pair, row, column, -amount)


@jit
def _opening_prices(pair: Pair) -> None:
    """Price each column at its best similarity, so that no column is everyone's first choice."""
    for at in range(0, pair.m, LANES):
        best = broadcast(pair.vectors, pair.low)
        for row in range(pair.n):
            best = maximum(load(pair.similarity, (row, at)), best)
        store(pair.vectors, (_PRICE, at), best)


@jit
def solve_exact(_: Exact, pair: Pair) -> float:
    vectors = pair.vectors
    _opening_prices(pair)
    fill(vectors[_DEMAND], pair.m, pair.n, 0.0)
    fill(vectors[_SENDERS], pair.m, 0.0, 0.0)
    fill(vectors[_SEARCH], pair.n, 0.0, 0.0)
    for row in range(pair.n):
        fill(pair.plan[row], pair.m, 0.0, 0.0)
    search = 0
    for source in range(pair.n):
        supply = float(pair.m)
        while supply > 0:
            search += 1
            supply -= _augment(pair, source, _find_path(pair, source, search), supply)
    value = 0.0
    for column in range(pair.m):
        for sender in range(int(vectors[_SENDERS, column])):
            row = np.uint32(pair.square[column, sender])
            pair.plan[row, column] /= pair.n * pair.m
            value += pair.plan[row, column] * pair.similarity[row, column]
    return value
