"""Lays a centre's triples side by side, one per SIMD lane, a chunk at a time.

A *span* is a rectangle of neighbour pairs (j, k) with one species each. Within a chunk, a *piece*
is the consecutive triples that are summed into one target.
"""

from typing import NamedTuple

import numpy as np

from ...neighbors.nearby import select_within
from ...runtime.jit import Int, Record, Step, jit
from ...simd.memory import WIDE, broadcast, load, store, width
from ...simd.vectors import Vec
from ..plan.tables import Stage
from .held import applies
from .workspace import CHUNK_BYTES

Arms = tuple[Int, Int]
"""The start and stop of some consecutive arms."""


class Triple(NamedTuple):
    """The arguments of a `Triangle`."""

    shape: tuple[Vec, Vec, Vec, Vec]  # a, b, sin²(θ/2) and cos²(θ/2)
    cos_scale: float


class Shapes(NamedTuple):
    """Of the triples (j, k), (j, k + 1), … For unit vectors u and v along their arms,
    |u − v| = 2 sin(θ/2) and |u + v| = 2 cos(θ/2)."""

    a: Vec
    b: Vec
    apart: Vec  # |u − v|²
    together: Vec  # |u + v|²


@jit
def select_arms(group: Record, walker: Record, arms: Record) -> bool:
    """Choose the neighbours within a group's cutoff. False if the group is another centre's."""
    if not applies(group, walker):
        return False
    select_within(walker.neighbors, group.cutoff, arms)
    return True


@jit
def _begin_spans(triples: Record, count: int) -> None:
    triples.n_spans, triples.next_span, triples.next_arm = count, 0, 0


@jit
def target_index(stage: Stage, group: int, first_species: Int, second_species: Int) -> int:
    return (group * stage.n_species + first_species) * stage.n_species + second_species


@jit
def _target_index(stage: Stage, group: int, arms: Record, first_run: int, second_run: int) -> int:
    first, second = arms.run_species[np.uint32(first_run)], arms.run_species[np.uint32(second_run)]
    return target_index(stage, group, first, second)


@jit
def _run_range(arms: Record, run: int) -> Arms:
    return np.int64(arms.run_start[np.uint32(run)]), np.int64(arms.run_start[np.uint32(run + 1)])


@jit
def _add_span(stage: Stage, triples: Record, count: int, j: Arms, k: Arms, index: int) -> int:
    """Queue the ranges j × k for a target, unless it has no column. Returns the new count."""
    span, target = triples.spans[np.uint32(count)], stage.targets[np.uint32(index)]
    span.first_j, span.last_j = j
    span.first_k, span.last_k = k
    span.target = index
    return count + (target.first_tile < target.last_tile)


@jit
def queue_unordered(stage: Stage, group: int, arms: Record, triples: Record) -> None:
    """Queue each pair of arms once."""
    count, runs = 0, arms.runs
    for first in range(runs):
        own = _run_range(arms, first)
        if own[1] - own[0] > 1:
            index = _target_index(stage, group, arms, first, first)
            count = _add_span(stage, triples, count, (own[0], own[1] - 1), own, index)
        for second in range(first + 1, runs):
            other, index = (
                _run_range(arms, second),
                _target_index(stage, group, arms, first, second),
            )
            # The longer run goes across the lanes.
            j, k = (own, other) if own[1] - own[0] < other[1] - other[0] else (other, own)
            count = _add_span(stage, triples, count, j, k, index)
    _begin_spans(triples, count)


@jit
def count_queued(triples: Record) -> int:
    """The triples that `queue_unordered` queued."""
    count: Int = 0
    for index in range(triples.n_spans):
        span = triples.spans[index]
        pairs = np.int64(span.last_j - span.first_j) * np.int64(span.last_k - span.first_k)
        count += pairs // 2 if span.first_j == span.first_k else pairs
    return count


@jit
def shapes_from(arms: Record, j: Int, k: int) -> Shapes:
    apart = together = broadcast(arms.r, 0)
    for axis in range(3):
        u, v = broadcast(arms.r, arms.direction[axis, j]), load(arms.direction, (axis, k))
        apart += (v - u) * (v - u)
        together += (v + u) * (v + u)
    return Shapes(broadcast(arms.r, arms.r[j]), load(arms.r, k), apart, together)


@jit
def store_shapes(triples: Record, at: int, shapes: Shapes) -> None:
    store(triples.half_sin2, at, 0.25 * shapes.apart)
    store(triples.half_cos2, at, 0.25 * shapes.together)
    store(triples.a, at, shapes.a)
    store(triples.b, at, shapes.b)


@jit
def _pad(arms: Record, triples: Record) -> None:
    """The unused lanes of the last vector get a harmless triangle."""
    arm, half = broadcast(arms.r, arms.r[0]), broadcast(arms.r, 0.5)
    for at in range(triples.count, triples.count + WIDE, width(arms.r)):
        store(triples.a, at, arm)
        store(triples.b, at, arm)
        store(triples.half_sin2, at, half)
        store(triples.half_cos2, at, half)


def chunk_maker(append: Step) -> Step:
    """Compile `next_chunk(arms, triples, settings)`, which lays out the next queued triples.

    `append(arms, j, k, count, triples, at, *settings)` records what its loop needs of the `count`
    triples (j, k), (j, k + 1), … from place `at` on, and returns how many of them it kept.
    """

    @jit
    def next_chunk(arms: Record, triples: Record, settings: tuple) -> bool:
        limit, lanes = CHUNK_BYTES // arms.r.itemsize, width(arms.r)
        count, n_pieces, previous = 0, 0, (np.int64(-1), np.int64(-1))
        index, j = triples.next_span, triples.next_arm
        while index < triples.n_spans and count < limit:
            span, piece = triples.spans[np.uint32(index)], np.uint32(n_pieces)
            first_j, last_j = np.int64(span.first_j), np.int64(span.last_j)
            first_k, last_k = np.int64(span.first_k), np.int64(span.last_k)
            triples.piece_start[piece], triples.piece_target[piece] = count, span.target
            current = first_j, np.int64(span.target)
            n_pieces += current != previous
            previous, j = current, max(j, first_j)
            while j < last_j and count < limit:
                k = j + 1 if first_k == first_j else first_k
                while k < last_k:
                    size = min(last_k - k, lanes)
                    count += append(arms, np.uint64(j), k, size, triples, count, *settings)
                    k += lanes
                j += 1
            if j == last_j:
                index, j = index + 1, 0
        triples.count, triples.n_pieces, triples.piece_start[n_pieces] = count, n_pieces, count
        triples.next_span, triples.next_arm = index, j
        _pad(arms, triples)
        return count > 0

    return next_chunk


@jit
def triple_rows(triples: Record) -> tuple[np.ndarray, ...]:
    """The arrays behind the shape of a `Triple`."""
    return triples.a, triples.b, triples.half_sin2, triples.half_cos2
