"""Farthest-point sampling with lazy updates.

A candidate's distance to the chosen set only falls, so a stale value is an upper bound. Work goes
in rounds. Each takes the *pool* of candidates with the highest bounds, and chooses from it for as
long as an exact distance there beats the *floor*, which is the best bound outside it. The picks are
those of the plain loop, and no triangle inequality is needed.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...runtime.blas import blas_threads
from ..comparison import Comparison
from ..kernels import Kernel
from ..side import Side
from ..sources import Collection
from .results import Advance, Selection, checked_count, distances_from
from .updates import ByMatrix, ByPairs, Chosen, Updates

_FRONT_SHARE = 32  # pools are drawn from this fraction of all candidates, which is seldom renewed


class _Floor(NamedTuple):
    """A candidate's rank. Of equal distances, the lower index comes first."""

    square: float
    negated_index: int

    def is_below(self, squares: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return (squares > self.square) | (
            (squares == self.square) & (-indices > self.negated_index)
        )


def _leaders(squares: np.ndarray, among: np.ndarray, count: int) -> tuple[np.ndarray, _Floor]:
    """The `count` best of some rising indices, and the rank of the next."""
    if len(among) <= count:
        return among, _Floor(-np.inf, 1)
    values = squares[among]
    cut = np.partition(values, -count - 1)[-count - 1]
    taken, ties = values > cut, np.flatnonzero(values == cut)
    room = count - np.count_nonzero(taken)
    taken[ties[:room]] = True
    return among[taken], _Floor(cut, -among[ties[room]])


def _pools(
    side: Side, squares: np.ndarray, updates: Updates
) -> Iterator[tuple[np.ndarray, _Floor]]:
    """Between two pools, the caller lowers all the bounds of the first to its floor."""
    while True:
        size = updates.pool_size
        front, outer = _leaders(squares, np.arange(len(side)), max(size, len(side) // _FRONT_SHARE))
        while len(front := front[outer.is_below(squares[front], front)]):
            pool, floor = _leaders(squares, front, size)
            if len(spans := side.cut(pool, 2)) > 1:
                pool, floor = _leaders(squares, front, spans[0].stop)
            yield pool, max(floor, outer)


def _picks(side: Side, updates: Updates, start: int | None) -> Iterator[tuple[int, float]]:
    squares = np.full(len(side), np.inf)
    if start is not None:
        yield start, np.inf
        squares[start] = -np.inf
        updates.chosen.add(side, np.array([start]))
    for pool, floor in _pools(side, squares, updates):
        bounds, picked = squares[pool], []
        round_ = updates.begin(side.take(pool), bounds)
        while len(alive := np.flatnonzero(floor.is_below(bounds, pool))):
            best = alive[bounds[alive].argmax()]
            if round_.is_exact(best):
                yield pool[best], bounds[best]
                bounds[best] = -np.inf
                picked.append(best)
                round_.choose(best)
            else:
                round_.tighten(alive)
        squares[pool] = bounds
        round_.end()
        updates.chosen.add(side, pool[picked])


def farthest_points(
    kernel: Kernel,
    X: Collection,
    count: int,
    start: int | None = None,
    threads: int | None = None,
    advance: Advance = None,
    *,
    given: Collection | None = None,
) -> Selection:
    """Keep adding the structure that is farthest from all those chosen.

    Parameters
    ----------
    kernel
        Gives the distance.
    X
        The candidates: any rows, `Environments`, or a list of arrays.
    count
        How many to choose.
    start
        The index of the first choice. By default 0.
    threads
        By default, all that the job is allowed.
    advance
        Called with 1 for each choice.
    given
        Structures that count as chosen already, such as a training set. They decide the first
        choice too, so `start` cannot go with them.
    """
    comparison = Comparison(kernel, X, given, threads, ("X", "given"))
    side, setup = comparison.left, comparison.setup
    count = checked_count("the number to select", count, 1, len(side))
    known = [comparison.right] if given is not None and len(comparison.right) else []
    if known and start is not None:
        raise InputError("give either start or given, since the given structures decide the start")
    if not known:
        start = checked_count("start", 0 if start is None else start, 0, len(side) - 1)

    indices, squares = np.empty(count, np.int64), np.empty(count)
    with blas_threads(setup.threads if setup.by_means else 1):
        chosen, sides = Chosen(), [side, *known]
        # Where a pair costs next to nothing, finding out which to leave out would cost more.
        cheap = setup.by_means or callable(setup.metric) or side.sizes.max() == 1
        updates = ByMatrix(side, chosen) if cheap else ByPairs(sides, chosen, count)
        for other in known:
            chosen.add(other, np.arange(len(other)))
        for at, pick in zip(range(count), _picks(side, updates, start), strict=False):
            indices[at], squares[at] = pick
            if advance:
                advance(1)
    found = Selection(indices, side.ids(indices), distances_from(squares))
    return found.noting(side.atoms(indices))
