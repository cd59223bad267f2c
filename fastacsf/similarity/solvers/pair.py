"""One pair of structures as a solver sees it, and the vector helpers that the solvers share."""

import math
from typing import NamedTuple

import numpy as np

from ...runtime.jit import jit
from ...simd.maths import lane_max, lane_min, maximum, minimum, where
from ...simd.memory import broadcast, lane, load, store
from ...simd.vectors import Vec, lane_numbers, lane_sum, width_of

LANES = width_of(np.float64)
VECTORS = 15  # of scratch, each with room for the atoms of both structures
ABSENT = -1e300
"""The similarity in the lanes past a row's end."""


class Pair(NamedTuple):
    """`similarity[:n, :m]` is C, whose extremes and mean are given. The rest is scratch."""

    n: int
    m: int
    low: float
    high: float
    mean: float
    similarity: np.ndarray
    weights: np.ndarray  # n × m
    square: np.ndarray  # m × m
    vectors: np.ndarray  # each solver names its rows
    links: np.ndarray  # like `vectors`, for indices


@jit
def before(stop: int, at: int, like: np.ndarray) -> Vec:
    """Which lanes of the vector at `at` come before `stop`."""
    return lane_numbers(broadcast(like, 0)) < stop - at


@jit
def total(vector: Vec) -> float:
    return lane(lane_sum(vector), 0)


@jit
def dot(x: np.ndarray, y: np.ndarray, length: int) -> float:
    """Over whole vectors, so the lanes past `length` must give zero."""
    products = broadcast(x, 0)
    for at in range(0, length, LANES):
        products += load(x, at) * load(y, at)
    return total(products)


@jit
def add_scaled(x: np.ndarray, factor: float, y: np.ndarray, start: int, stop: int) -> None:
    """x += factor × y, over the whole vectors from `start` to `stop`."""
    for at in range(start, stop, LANES):
        store(x, at, load(x, at) + factor * load(y, at))


@jit
def fill(x: np.ndarray, length: int, value: float, beyond: float) -> None:
    for at in range(0, length, LANES):
        store(x, at, where(before(length, at, x), broadcast(x, value), beyond))


@jit
def take_pair(
    patch: np.ndarray, top: int, left: int, n: int, m: int, into: np.ndarray
) -> tuple[float, float, float]:
    """Copy a pair's similarities out of a patch. Returns their minimum, maximum and mean."""
    low, high, sums = broadcast(into, math.inf), broadcast(into, -math.inf), broadcast(into, 0)
    last = (m - 1) & -LANES
    inside = before(m, last, into)
    for i in range(n):
        of_row = broadcast(into, 0)
        for at in range(0, last, LANES):
            values = load(patch, (top + i, left + at))
            store(into, (i, at), values)
            low, high, of_row = minimum(values, low), maximum(values, high), of_row + values
        values = load(patch, (top + i, left + last))
        store(into, (i, last), where(inside, values, ABSENT))
        low = minimum(where(inside, values, math.inf), low)
        high = maximum(where(inside, values, ABSENT), high)
        sums += of_row + where(inside, values, 0)
    return lane(lane_min(low), 0), lane(lane_max(high), 0), total(sums) / (n * m)
