"""The two ways in which farthest-point sampling brings a pool's bounds up to date."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple, Protocol

import numpy as np

from ..side import Batch, Side
from .sketches import Landmarks, half_squared_gaps

_KEPT_BYTES = 560 << 20  # of sketches and chosen structures. Those beyond are read when needed
_LONGEST_RUN = 1024  # structures
_POOL = 1024
_POOL_ENTRIES = 1 << 23  # of a pool against all the chosen
_LOOKAHEAD = 23  # likely choices whose distances are found along with those of a choice
_GROWTH = 4  # a candidate that survives its meetings has this many times more in the next step
_FEW_MEETINGS = 2  # cheaper to repeat than to remember
_PAIRS_PER_THREAD = 96  # at least, in a step


class _Run(NamedTuple):
    """Structures that were chosen one after another."""

    first: int  # how many were chosen before them
    side: Side
    indices: np.ndarray
    kept: Batch | None

    @property
    def stop(self) -> int:
        return self.first + len(self.indices)

    def batch(self) -> Batch:
        return self.side.take(self.indices) if self.kept is None else self.kept


class Chosen:
    """The chosen structures, as few batches. Runs of like length merge, as in a binary counter."""

    def __init__(self) -> None:
        self.runs: list[_Run] = []
        self.room = _KEPT_BYTES

    def __len__(self) -> int:
        return self.runs[-1].stop if self.runs else 0

    def add(self, side: Side, indices: np.ndarray) -> None:
        while len(indices) and self.runs and self.runs[-1].side is side:
            last = self.runs[-1].indices
            both = np.concatenate([last, indices])
            if (
                len(last) > 2 * len(indices)
                or len(both) > _LONGEST_RUN
                or len(side.cut(both, 2)) > 1
            ):
                break
            self.runs.pop()
            indices = both
        for span in side.cut(indices, 2):
            used = sum(run.kept.prepared.nbytes for run in self.runs if run.kept is not None)
            kept = side.take(indices[span]) if used < self.room else None
            self.runs.append(_Run(len(self), side, indices[span], kept))


class Round(Protocol):
    """Lowers a pool's `bounds` in place. Candidates are known by their places in the pool."""

    def is_exact(self, candidate: int) -> bool: ...

    def tighten(self, alive: np.ndarray) -> None:
        """Do some more work on these candidates, and at least on the best of them."""

    def choose(self, candidate: int) -> None: ...

    def end(self) -> None: ...


class Updates(Protocol):
    chosen: Chosen

    @property
    def pool_size(self) -> int: ...

    def begin(self, pool: Batch, bounds: np.ndarray) -> Round: ...


class ByMatrix:
    """For mean rows and single atoms. A pool meets all that were chosen since its last round."""

    pool_size = _POOL

    def __init__(self, side: Side, chosen: Chosen) -> None:
        side.hold_means()
        self._lookahead = 0 if callable(side.setup.metric) else _LOOKAHEAD
        self.chosen, self._met = chosen, np.zeros(len(side), np.int64)

    def begin(self, pool: Batch, bounds: np.ndarray) -> Round:
        self._pool, self._bounds, self._picks = pool, bounds, 0
        self._ahead: dict[int, np.ndarray] = {}  # likely choices' squared distances to the pool
        met = self._met[pool.indices].min()
        for run in self.chosen.runs:
            if run.stop > met:
                squares = self._squares(run.batch()[max(met - run.first, 0) :])
                np.minimum(bounds, squares.min(axis=0), out=bounds)
        return self

    def _squares(self, chosen: Batch) -> np.ndarray:
        return chosen.squared_distances(self._pool, chosen.against(self._pool))

    def is_exact(self, candidate: int) -> bool:
        return True

    def tighten(self, alive: np.ndarray) -> None:
        pass

    def choose(self, candidate: int) -> None:
        if candidate not in self._ahead:
            # One pass over the pool serves several rows as quickly as one.
            ranked = np.argsort(-self._bounds, kind="stable").tolist()
            others = (each for each in ranked if each != candidate and each not in self._ahead)
            likely = [candidate, *islice(others, min(self._picks, self._lookahead))]
            batch = self._pool.side.take(self._pool.indices[likely])
            self._ahead.update(zip(likely, self._squares(batch), strict=True))
        np.minimum(self._bounds, self._ahead.pop(candidate), out=self._bounds)
        self._picks += 1

    def end(self) -> None:
        self._met[self._pool.indices] = len(self.chosen) + self._picks


class ByPairs:
    """For kernels that need a solver. A candidate meets the chosen structures in the order of their
    sketches' distance, and stops as soon as it has dropped behind."""

    def __init__(self, sides: Sequence[Side], chosen: Chosen, count: int) -> None:
        landmarks = Landmarks(sides)
        self.sketches = {side: landmarks.sketches(side) for side in sides}
        chosen.room -= sum(each.points.nbytes for each in self.sketches.values())
        self.chosen, self.most = chosen, count + sum(map(len, sides[1:]))
        self.nearest = np.full(len(sides[0]), -1)  # the chosen one that gave each bound
        self.met: dict[int, np.ndarray] = {}  # as bits, for candidates that have met many

    @property
    def pool_size(self) -> int:
        return int(np.clip(_POOL_ENTRIES // self.most, 16, _POOL))

    def begin(self, pool: Batch, bounds: np.ndarray) -> Round:
        return _PairRound(self, pool, bounds)


class _PairRound:
    def __init__(self, updates: ByPairs, pool: Batch, bounds: np.ndarray) -> None:
        self._updates, self._pool, self._bounds = updates, pool, bounds
        self._picks: list[int] = []
        self._before = self._count = len(updates.chosen)
        points, self._reaches = (each[pool.indices] for each in updates.sketches[pool.side])
        self._points = points.astype(float)
        # For each candidate and chosen structure, the sketches' gap. Infinite once they have met.
        self._gaps = np.empty((len(pool), self._count + len(pool)), np.float32)
        self._chosen_reaches = np.empty(self._gaps.shape[1])
        for run in updates.chosen.runs:
            points, reaches = (each[run.indices] for each in updates.sketches[run.side])
            self._gaps[:, run.first : run.stop] = half_squared_gaps(self._points, points)
            self._chosen_reaches[run.first : run.stop] = reaches
        nearest = updates.nearest[pool.indices]
        self._gaps[np.flatnonzero(nearest >= 0), nearest[nearest >= 0]] = np.inf
        self._met = (nearest >= 0).astype(np.int64)
        for candidate, index in enumerate(pool.indices.tolist()):
            if (bits := updates.met.pop(index, None)) is not None:
                met = np.flatnonzero(np.unpackbits(bits))
                self._gaps[candidate, met], self._met[candidate] = np.inf, len(met)
        self._depths = np.ones(len(pool), np.int64)

    def is_exact(self, candidate: int) -> bool:
        return self._met[candidate] == self._count

    def choose(self, candidate: int) -> None:
        self._gaps[:, self._count] = (
            np.square(self._points - self._points[candidate]).sum(axis=1) / 2
        )
        self._chosen_reaches[self._count] = self._reaches[candidate]
        self._picks.append(candidate)
        self._count += 1

    def tighten(self, alive: np.ndarray) -> None:
        unmet = self._count - self._met
        ranked = alive[np.argsort(-self._bounds[alive], kind="stable")]
        ranked = ranked[unmet[ranked] > 0]
        # All that have not been tried in this round are, and then the best until there is enough.
        wanted = np.minimum(self._depths, unmet)[ranked]
        enough = max(_PAIRS_PER_THREAD * self._pool.side.setup.threads, self._count)
        ranked = ranked[(wanted.cumsum() - wanted < enough) | (self._depths[ranked] == 1)]
        candidates, chosen = np.concatenate(list(self._next_meetings(ranked)), axis=1)
        self._depths[ranked] = np.minimum(self._depths[ranked] * _GROWTH, self._gaps.shape[1])
        np.add.at(self._met, candidates, 1)
        needed = ~self._ruled_out(candidates, chosen)
        self._gaps[candidates, chosen] = np.inf
        self._meet(candidates[needed], chosen[needed])

    def _next_meetings(self, candidates: np.ndarray) -> Iterator[np.ndarray]:
        """Each candidate with the nearest of those that it has not met."""
        for depth in np.unique(self._depths[candidates]):
            some = candidates[self._depths[candidates] == depth]
            gaps = self._gaps[some, : self._count]
            if depth == 1:
                yield np.stack([some, gaps.argmin(axis=1)])
                continue
            last = min(depth, self._count) - 1
            limits = np.partition(gaps, last, axis=1)[:, last, None]
            rows, chosen = np.nonzero((gaps <= limits) & (gaps < np.inf))
            yield np.stack([some[rows], chosen])

    def _ruled_out(self, candidates: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Whether the sketches prove that a meeting cannot lower the bound."""
        setup = self._pool.side.setup
        if not (setup.definite and setup.normalize):
            return np.zeros(len(chosen), bool)
        highest = self._reaches[candidates] + self._chosen_reaches[chosen]
        return 2 - 2 * (highest - self._gaps[candidates, chosen]) > self._bounds[candidates]

    def _meet(self, candidates: np.ndarray, chosen: np.ndarray) -> None:
        order = np.argsort(chosen, kind="stable")  # so that a chosen structure stays in the cache
        candidates, chosen, squares = candidates[order], chosen[order], np.empty(len(order))
        for batch, span, places in self._holders(chosen):
            pairs = places, candidates[span]
            squares[span] = batch.squared_distances(
                self._pool, batch.pairs(self._pool, *pairs), pairs
            )
        np.minimum.at(self._bounds, candidates, squares)
        lowest = squares == self._bounds[candidates]
        self._updates.nearest[self._pool.indices[candidates[lowest]]] = chosen[lowest]

    def _holders(self, chosen: np.ndarray) -> Iterator[tuple[Batch, slice, np.ndarray]]:
        """For a sorted list of the chosen: each batch, its share of the list, and places in it."""
        for run in self._updates.chosen.runs:
            span = slice(*np.searchsorted(chosen, [run.first, run.stop]))
            if len(places := chosen[span] - run.first):
                if run.kept is not None:
                    yield run.kept, span, places
                else:
                    distinct, places = np.unique(places, return_inverse=True)
                    yield run.side.take(run.indices[distinct]), span, places
        span = slice(np.searchsorted(chosen, self._before), None)
        if len(chosen[span]):
            yield self._pool, span, np.array(self._picks)[chosen[span] - self._before]

    def end(self) -> None:
        many = np.flatnonzero((self._met > _FEW_MEETINGS) & (self._bounds > -np.inf))
        bits = np.packbits(self._gaps[many, : self._count] == np.inf, axis=1)
        self._updates.met.update(
            zip(self._pool.indices[many].tolist(), map(np.copy, bits), strict=True)
        )
