"""Best match: exact optimal transport, by the network simplex method.

Rows are nodes 0 to n − 1 and columns follow them. Flow runs only along a spanning tree, whose
potentials make C_ij − π_i + π_j zero on its edges. An edge where that gain is positive enters the
tree, and the first edge to run dry around the resulting cycle leaves.

Supplies are whole numbers, perturbed so that no edge of any tree has zero flow. Every pivot then
improves the total, and the method ends however many similarities are tied.

See Ahuja, Magnanti and Orlin, "Network Flows" (1993), chapter 11. Searching only some rows for the
entering edge is what Bonneel, van de Panne, Paris and Heidrich, "Displacement interpolation using
Lagrangian mass transport" (2011), also do.
"""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.jit import Int, jit
from ...simd.maths import lane_max, maximum, where
from ...simd.memory import broadcast, lane, load, store
from ...simd.vectors import Vec, lane_numbers
from .pair import ABSENT, LANES, Pair, add_scaled, fill
from .sinkhorn import estimate_potentials

MAX_ATOMS = 1 << 14
_WORTH_ESTIMATING = 5000  # entries of C, above which a few Sinkhorn steps halve the pivots
_SEARCHED = 1500  # entries of C to search for each pivot: more find better ones, but take longer
_NEGLIGIBLE_GAIN = 1e-12  # relative to C: the rounding that the potentials gather

# Rows of `pair.vectors`, by node. A node's flow is that of the edge to its parent.
_POTENTIAL, _FLOW, _PRICE = range(3)
# Rows of `pair.links`. In preorder, a subtree is the `size` nodes from its root's `place` on.
_PARENT, _SIZE, _PLACE, _PREORDER, _SPARE = range(5)


class Exact(NamedTuple):
    """The solver has no settings."""

    @property
    def tolerance(self) -> float:
        return 0.0

    @property
    def weight_dtype(self) -> type:
        return np.float32  # the weights only suggest where to start

    def coupling(self, pair: Pair) -> np.ndarray:
        """P, from the tree that the solver left behind."""
        nodes = pair.links[_PREORDER, 1 : pair.n + pair.m]
        rows, columns = np.sort([nodes, pair.links[_PARENT, nodes]], axis=0)
        coupling = np.zeros((pair.n, pair.m))
        coupling[rows, columns - pair.n] = pair.vectors[_FLOW, nodes]
        return coupling


@jit
def _best_lane(values: Vec, indices: Vec) -> tuple[float, Int]:
    best = lane(lane_max(values), 0)
    return best, np.int64(lane(lane_max(where(values == best, indices, 0)), 0))


@jit
def _best_column(pair: Pair, row: int, bonus: np.ndarray) -> Int:
    """The j with the largest C_ij + bonus[j]."""
    best = broadcast(bonus, ABSENT)
    columns = found = lane_numbers(best)
    for at in range(0, pair.m, LANES):
        gains = load(pair.similarity, (row, at)) + load(bonus, at)
        found, best = where(gains > best, columns, found), maximum(gains, best)
        columns += LANES
    return _best_lane(best, found)[1]


@jit
def _best_row(pair: Pair, first: int, last: int, of_columns: np.ndarray) -> tuple[float, Int]:
    """The largest gain in some rows, and the row that has it."""
    best = found = broadcast(of_columns, ABSENT)
    for i in range(first, last):
        gains = broadcast(of_columns, ABSENT)
        for at in range(0, pair.m, LANES):
            gains = maximum(load(pair.similarity, (i, at)) + load(of_columns, at), gains)
        gains -= pair.vectors[_POTENTIAL, np.uint32(i)]
        found, best = where(gains > best, i, found), maximum(gains, best)
    return _best_lane(best, found)


@jit
def _similarity(pair: Pair, one: int, other: int) -> float:
    return pair.similarity[np.uint32(min(one, other)), np.uint32(max(one, other) - pair.n)]


@jit
def _greedy_tree(pair: Pair, unit: int) -> None:
    """Each row in turn fills its best open columns. A node that runs out hangs from the other."""
    n, m, links = pair.n, pair.m, pair.links
    flow, price, potential = pair.vectors[_FLOW], pair.vectors[_PRICE], pair.vectors[_POTENTIAL]
    if n * m > _WORTH_ESTIMATING:
        estimate_potentials(pair, price)
    else:
        fill(price, m, 0.0, 0.0)
        for i in range(n):
            add_scaled(price, -1 / n, pair.similarity[i], 0, m)  # no column is everyone's favourite
    store(price, m, broadcast(price, 0))
    for node in range(n + m):
        flow[node] = m * unit + 1 if node < n else n * unit
        links[_SIZE, node], potential[node] = 1, 0
    flow[n + m - 1] += n
    row = root = 0
    for step in range(n + m - 1):
        column = n + _best_column(pair, row, price)
        child, root = (row, column) if flow[row] < flow[column] else (column, row)
        if child == row:
            row += 1
        else:
            price[column - n] = ABSENT
        flow[root] -= flow[child]
        links[_PARENT, child], links[_SPARE, step] = root, child
        links[_PLACE, child] = links[_SIZE, root]  # for now, counted from the parent's place
        links[_SIZE, root] += links[_SIZE, child]
    links[_PARENT, root], links[_PLACE, root], links[_PREORDER, 0] = root, 0, root
    for step in range(n + m - 2, -1, -1):
        child = links[_SPARE, step]
        parent = links[_PARENT, child]
        links[_PLACE, child] += links[_PLACE, parent]
        links[_PREORDER, links[_PLACE, child]] = child
        similarity = _similarity(pair, np.int64(child), np.int64(parent))
        potential[child] = potential[parent] + (similarity if child < n else -similarity)


@jit
def _bottleneck(pair: Pair, row: int, column: int) -> tuple[Int, Int, bool]:
    """The cycle's apex, the node whose edge runs dry first, and whether it is on the row's side."""
    links, flow = pair.links, pair.vectors[_FLOW]
    one, other = np.uint32(row), np.uint32(column)
    least, leaving, on_row_side = math.inf, one, True
    while one != other:
        climbs = links[_SIZE, one] < links[_SIZE, other]
        node = one if climbs else other
        # Flow falls on the edges above rows on the row's side, and above columns on the other.
        amount = flow[node] if (node < pair.n) == climbs else math.inf
        if amount < least:
            least, leaving, on_row_side = amount, node, climbs
        one, other = (links[_PARENT, node], other) if climbs else (one, links[_PARENT, node])
    return one, leaving, on_row_side


@jit
def _push(pair: Pair, node: int, apex: int, on_rows: float, moved: int) -> None:
    """Change the flows, and the subtree sizes, on the path up to the apex."""
    links, flow = pair.links, pair.vectors[_FLOW]
    while node != apex:
        flow[node] += on_rows if node < pair.n else -on_rows
        links[_SIZE, node] += moved
        node = links[_PARENT, node]


@jit
def _copy_places(links: np.ndarray, start: int, stop: int, copied: int) -> int:
    for place in range(start, stop):
        links[_SPARE, np.uint32(copied + place - start)] = links[_PREORDER, np.uint32(place)]
    return copied + stop - start


@jit
def _rehang(
    pair: Pair, node: int, leaving: int, parent: int, amount: float, on_rows: float
) -> None:
    """Turn the subtree of `leaving` so that `node` is its root, and list it in the spare row."""
    links, flow = pair.links, pair.vectors[_FLOW]
    moved, copied = np.int64(links[_SIZE, leaving]), 0
    inner_start = inner_stop = np.int64(links[_PLACE, node])
    while True:
        start = np.int64(links[_PLACE, node])
        stop, above = start + np.int64(links[_SIZE, node]), links[_PARENT, node]
        links[_SIZE, node], links[_PARENT, node] = moved - copied, parent
        copied = _copy_places(links, start, inner_start, copied)
        copied = _copy_places(links, inner_stop, stop, copied)
        flow[node], amount = amount, flow[node] + (on_rows if node < pair.n else -on_rows)
        if node == leaving:
            return
        node, parent, inner_start, inner_stop = above, node, start, stop


@jit
def _settle(links: np.ndarray, node: int, place: int) -> None:
    links[_PREORDER, np.uint32(place)], links[_PLACE, node] = node, place


@jit
def _pivot(pair: Pair, row: int, column: int, gain: float) -> None:
    links, potential = pair.links, pair.vectors[_POTENTIAL]
    apex, leaving, on_row_side = _bottleneck(pair, row, column)
    inside = np.uint32(row if on_row_side else column)
    outside = np.uint32(column if on_row_side else row)
    amount, sign = pair.vectors[_FLOW, leaving], 1.0 if on_row_side else -1.0
    start, moved = np.int64(links[_PLACE, leaving]), np.int64(links[_SIZE, leaving])
    _push(pair, links[_PARENT, leaving], apex, -sign * amount, -moved)
    _push(pair, outside, apex, sign * amount, moved)
    _rehang(pair, inside, leaving, outside, amount, -sign * amount)
    # The subtree goes right after its new parent in the preorder, and the nodes between make room.
    target = np.int64(links[_PLACE, outside]) + 1
    for place in range(start - 1, target - 1, -1):
        _settle(links, links[_PREORDER, np.uint32(place)], place + moved)
    for place in range(start + moved, target):
        _settle(links, links[_PREORDER, np.uint32(place)], place - moved)
    first = target if target <= start else target - moved
    for index in range(moved):
        _settle(links, links[_SPARE, index], first + index)
        potential[links[_SPARE, index]] += sign * gain


@jit
def solve_exact(_: Exact, pair: Pair) -> float:
    n, m, unit = pair.n, pair.m, 2 * pair.n + 1
    _greedy_tree(pair, unit)
    negligible = _NEGLIGIBLE_GAIN * max(abs(pair.low), abs(pair.high))
    of_columns = pair.vectors[_POTENTIAL, n:]
    store(of_columns, m, broadcast(of_columns, 0))
    rows, first, unimproved = min(n, max(1, _SEARCHED // m)), 0, 0
    while unimproved < n:
        last = min(first + rows, n)
        gain, row = _best_row(pair, first, last, of_columns)
        unimproved = unimproved + last - first if gain <= negligible else 0
        if gain > negligible:
            _pivot(pair, row, n + _best_column(pair, row, of_columns), gain)
        first = last if last < n else 0

    value, flow = 0.0, pair.vectors[_FLOW]
    for place in range(1, n + m):
        node = np.int64(pair.links[_PREORDER, place])
        flow[node] = np.rint(flow[node] / unit) / (n * m)  # without the perturbation
        value += flow[node] * _similarity(pair, node, np.int64(pair.links[_PARENT, node]))
    return value
