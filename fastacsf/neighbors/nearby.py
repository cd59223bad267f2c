"""One centre's neighbours: picked from its candidates, measured, and narrowed to other cutoffs."""

import math
from functools import cache

import numpy as np

from ..runtime.jit import Record, jit
from ..runtime.scratch import record
from ..simd.masks import append_lanes, bits_of, compress, count_bits, count_true
from ..simd.maths import minimum, sqrt, where
from ..simd.memory import WIDE, broadcast, converted, gather, load, load_wide, store, width
from ..simd.vectors import Vec, lane_numbers
from .candidates import MAX_CANDIDATES, MAX_NEIGHBORS, PADDING, RUNS
from .lattice import Point

COINCIDENT = 1e-6
"""Atoms closer than this, in ångström, have no direction between them."""

ROOM = MAX_NEIGHBORS + PADDING


@cache
def neighbor_record(dtype: np.dtype) -> np.dtype:
    """Neighbours in runs of one species. `source` is their place in the list they came from."""
    return record(
        **RUNS,
        source=("u4", ROOM),
        count_before=("u4", MAX_CANDIDATES),  # these two are per vector of that list
        lanes_kept=("u4", MAX_CANDIDATES),
        r=(dtype, ROOM),
        direction=(dtype, (3, ROOM)),
    )


@jit
def _keep(kept: Record, count: int, mask: Vec, at: int, lanes: int) -> int:
    """Note which lanes of the source's vector at `at` were kept. Returns the new count."""
    vector = np.uint32(at) // np.uint32(lanes)
    kept.count_before[vector], kept.lanes_kept[vector] = count, bits_of(mask)
    return append_lanes(kept.source, count, mask, at)


@jit
def _mark_runs(kept: Record, count: int, source: Record, lanes: int) -> None:
    """What is left of the source's runs."""
    runs = start = 0
    for run in range(source.runs):
        vector, lane = divmod(np.uint32(source.run_start[run + 1] - 1), np.uint32(lanes))
        stop = kept.count_before[vector] + count_bits(kept.lanes_kept[vector] & (2 << lane) - 1)
        kept.run_start[np.uint32(runs)] = start
        kept.run_species[np.uint32(runs)] = source.run_species[run]
        runs, start = runs + (stop > start), stop
    kept.count, kept.runs, kept.run_start[np.uint32(runs)] = count, runs, count


@jit
def scan(candidates: Record, center: Point, cutoff: float, neighbors: Record) -> tuple[int, int]:
    """List the candidates within the cutoff. Counts those apart from the centre, and on it."""
    count = on_center = 0
    for at in range(0, candidates.count, WIDE):
        x, y, z = load_wide((candidates.x, candidates.y, candidates.z), at)
        dx, dy, dz = x - center[0], y - center[1], z - center[2]
        squared = dx * dx + dy * dy + dz * dz
        near = (squared < cutoff * cutoff) & (squared >= COINCIDENT * COINCIDENT)
        on_center += count_true(squared < COINCIDENT * COINCIDENT)
        count = min(_keep(neighbors, count, near, at, WIDE), MAX_NEIGHBORS + 1)
    return count, on_center


@jit
def _offsets(coordinates: np.ndarray, center: float, neighbors: Record, at: int) -> Vec:
    """Differences are taken in float64, so distance from the origin costs no digits."""
    zero = broadcast(neighbors.r, 0)
    offsets = converted(gather(coordinates, neighbors.source, at, zero) - center, neighbors.r)
    return where(lane_numbers(zero) < neighbors.count - at, offsets, 0)


@jit
def measure(
    candidates: Record, center: Point, count: int, neighbors: Record, shortest: np.ndarray
) -> None:
    """Find the runs, distances and directions of what `scan` listed.

    Each lane of `shortest` keeps the least squared distance that it has seen.
    """
    _mark_runs(neighbors, count, candidates, WIDE)
    for at in range(0, count, width(neighbors.r)):
        dx = _offsets(candidates.x, center[0], neighbors, at)
        dy = _offsets(candidates.y, center[1], neighbors, at)
        dz = _offsets(candidates.z, center[2], neighbors, at)
        squared = dx * dx + dy * dy + dz * dz
        r = sqrt(where(squared > 0, squared, 1))  # the unused lanes get a harmless distance
        store(shortest, 0, minimum(load(shortest, 0), where(squared > 0, squared, math.inf)))
        inverse = 1 / r
        store(neighbors.r, at, r)
        store(neighbors.direction, (0, at), dx * inverse)
        store(neighbors.direction, (1, at), dy * inverse)
        store(neighbors.direction, (2, at), dz * inverse)


@jit
def atom_on_top(candidates: Record, center: Point, atom: int) -> int:
    for slot in range(candidates.count):
        apart = abs(candidates.x[slot] - center[0]) + abs(candidates.y[slot] - center[1])
        apart += abs(candidates.z[slot] - center[2])
        if apart < 2 * COINCIDENT and candidates.atom[slot] != atom:
            return candidates.atom[slot]
    return atom


@jit
def select_within(neighbors: Record, cutoff: float, nearer: Record) -> None:
    """Copy the neighbours within a shorter cutoff to `nearer`."""
    count = 0
    for at in range(0, neighbors.count, width(neighbors.r)):
        r = load(neighbors.r, at)
        near = (r < cutoff) & (lane_numbers(r) < neighbors.count - at)
        store(nearer.r, count, compress(r, near))
        for axis in range(3):
            direction = load(neighbors.direction, (axis, at))
            store(nearer.direction, (axis, count), compress(direction, near))
        count = _keep(nearer, count, near, at, width(neighbors.r))
    _mark_runs(nearer, count, neighbors, width(neighbors.r))
