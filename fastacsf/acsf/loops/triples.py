"""Lays a centre's triples side by side, one per SIMD lane, a chunk at a time.

A *span* is a rectangle of neighbour pairs (j, k) with one species each. Within a chunk, a *piece*
is the consecutive triples that are summed into one block of columns.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...neighbors.nearby import select_within
from ...runtime.jit import Int, Record, jit
from ...simd.masks import compress, count_true
from ...simd.memory import WIDE, broadcast, load, store, width
from ...simd.vectors import Vec, lane_numbers
from ..plan.tables import Stage
from .sums import applies
from .workspace import CHUNK_BYTES

_QUEUED_FROM_ARMS = 48  # triples: enough to fill the lanes, and their slopes fit the L1 cache


class Triple(NamedTuple):
    """The arguments of a `Triangle`."""

    shape: tuple[Vec, Vec, Vec, Vec]  # a, b, sin²(θ/2) and cos²(θ/2)
    cos_scale: float


class Wanted(NamedTuple):
    """What to record of each triple, beside its shape."""

    directions: bool  # of its arms, for derivatives. Otherwise, the product of their weights.
    labels: bool  # j and k: with directions as neighbours, otherwise as arms
    longest: float  # without labels, a triple with a longer third side is left out


@jit
def select_arms(group: Record, work: Record) -> bool:
    """Choose the neighbours within a group's cutoff. False if the group is another centre's."""
    if not applies(group, work.walker):
        return False
    select_within(work.walker.neighbors, group.cutoff, work.arms)
    return True


@jit
def _begin_spans(triples: Record, count: int) -> None:
    triples.spans, triples.next_span, triples.next_arm = count, 0, 0


@jit
def _block_index(stage: Stage, group: int, arms: Record, first_run: int, second_run: int) -> int:
    first, second = arms.run_species[np.uint32(first_run)], arms.run_species[np.uint32(second_run)]
    return (group * stage.n_species + first) * stage.n_species + second


@jit
def _run_range(arms: Record, run: int) -> tuple[Int, Int]:
    return np.int64(arms.run_start[np.uint32(run)]), np.int64(arms.run_start[np.uint32(run + 1)])


@jit
def _add_span(stage: Stage, triples: Record, count: int, j: Any, k: Any, index: int) -> int:
    """Queue the ranges j × k for a block, unless it has no column. Returns the new count."""
    span, block = triples.span[np.uint32(count)], stage.blocks[np.uint32(index)]
    span[0], span[1] = j
    span[2], span[3] = k
    span[4] = index
    return count + (block.first_tile < block.last_tile)


@jit
def queue_unordered(stage: Stage, group: int, arms: Record, triples: Record) -> None:
    """Queue each pair of arms once."""
    count, runs = 0, arms.runs
    for first in range(runs):
        own = _run_range(arms, first)
        if own[1] - own[0] > 1:
            index = _block_index(stage, group, arms, first, first)
            count = _add_span(stage, triples, count, (own[0], own[1] - 1), own, index)
        for second in range(first + 1, runs):
            other, index = _run_range(arms, second), _block_index(stage, group, arms, first, second)
            # The longer run goes across the lanes.
            j, k = (own, other) if own[1] - own[0] < other[1] - other[0] else (other, own)
            count = _add_span(stage, triples, count, j, k, index)
    _begin_spans(triples, count)


@jit
def queue_from_arms(stage: Stage, group: int, arms: Record, arm: int, triples: Record) -> int:
    """Queue the pairs of a few arms from `arm` on with all the others. Returns the next arm."""
    count = run = 0
    stop = min(arm + 1 + _QUEUED_FROM_ARMS // arms.count, arms.count)
    for own in range(arm, stop):
        while arms.run_start[run + 1] <= own:
            run += 1
        for other in range(arms.runs):
            first, last = _run_range(arms, other)
            index = _block_index(stage, group, arms, run, other)
            if other == run:
                if first < own:
                    count = _add_span(stage, triples, count, (own, own + 1), (first, own), index)
                first = own + 1
            if first < last:
                count = _add_span(stage, triples, count, (own, own + 1), (first, last), index)
    _begin_spans(triples, count)
    return stop


@jit
def _append(
    arms: Record, j: int, k: int, last_k: int, triples: Record, at: int, wanted: Wanted
) -> int:
    """Write the triples (j, k), (j, k + 1), … of one vector. Returns how many count."""
    own, count = np.uint64(j), min(last_k - k, width(arms.r))
    apart = together = broadcast(arms.r, 0)
    for axis in range(3):
        # For unit vectors, |u − v| = 2 sin(θ/2) and |u + v| = 2 cos(θ/2).
        u, v = broadcast(arms.r, arms.direction[axis, own]), load(arms.direction, (axis, k))
        apart += (v - u) * (v - u)
        together += (v + u) * (v + u)
        if wanted.directions:
            store(triples.to_j, (axis, at), u)
            store(triples.to_k, (axis, at), v)
    a, b = broadcast(arms.r, arms.r[own]), load(arms.r, k)
    weight = load(triples.arm_weight, k) * triples.arm_weight[own]
    if wanted.labels:
        labels = arms.source if wanted.directions else triples.arm_number
        store(triples.j, at, broadcast(labels, labels[own]))
        store(triples.k, at, load(labels, k))
    elif wanted.longest < math.inf:
        short = (a - b) * (a - b) + a * b * apart < wanted.longest * wanted.longest
        kept = short & (lane_numbers(a) < count)
        b, weight, count = compress(b, kept), compress(weight, kept), count_true(kept)
        apart, together = compress(apart, kept), compress(together, kept)
    if not wanted.directions:
        store(triples.weight, at, weight)
    store(triples.half_sin2, at, 0.25 * apart)
    store(triples.half_cos2, at, 0.25 * together)
    store(triples.a, at, a)
    store(triples.b, at, b)
    return count


@jit
def next_chunk(arms: Record, triples: Record, wanted: Wanted) -> bool:
    """Lay out the next queued triples."""
    limit = CHUNK_BYTES // arms.r.itemsize
    count, pieces, previous = 0, 0, (np.int64(-1), np.int64(-1))
    span, j = triples.next_span, triples.next_arm
    while span < triples.spans and count < limit:
        queued, piece = triples.span[np.uint32(span)], np.uint32(pieces)
        first_j, last_j = np.int64(queued[0]), np.int64(queued[1])
        first_k, last_k = np.int64(queued[2]), np.int64(queued[3])
        triples.piece_start[piece], triples.piece_block[piece] = count, queued[4]
        target = first_j, np.int64(queued[4])
        pieces += target != previous
        previous, j = target, max(j, first_j)
        while j < last_j and count < limit:
            k = j + 1 if first_k == first_j else first_k
            while k < last_k:
                count += _append(arms, j, k, last_k, triples, count, wanted)
                k += width(arms.r)
            j += 1
        if j == last_j:
            span, j = span + 1, 0
    triples.count, triples.pieces, triples.piece_start[pieces] = count, pieces, count
    triples.next_span, triples.next_arm = span, j
    # The unused lanes of the last vector get a harmless triangle.
    arm, half = broadcast(arms.r, arms.r[0]), broadcast(arms.r, 0.5)
    for at in range(count, count + WIDE, width(arms.r)):
        store(triples.a, at, arm), store(triples.half_sin2, at, half)
        store(triples.b, at, arm), store(triples.half_cos2, at, half)
    return count > 0


@jit
def triple_rows(triples: Record) -> tuple[np.ndarray, ...]:
    """The arrays behind the shape of a `Triple`."""
    return triples.a, triples.b, triples.half_sin2, triples.half_cos2
