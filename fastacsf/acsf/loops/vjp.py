"""The loops of the vector-Jacobian product: gradients of Σ cotangent × values."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ...data.gradients import Gradient
from ...neighbors.nearby import ROOM
from ...neighbors.walk import Search, begin_walk, neighbor_atom, next_center, prefetch_next_row
from ...runtime.jit import Record, jit, unrolled
from ...runtime.parallel import parallel, share_of
from ...runtime.scratch import record
from ...simd.maths import where
from ...simd.memory import (
    add_to,
    all_lanes,
    broadcast,
    gather,
    lane,
    load,
    load_like,
    store,
    width,
    zeros_for,
)
from ...simd.products import rounded_up
from ...simd.vectors import lane_numbers, lane_sum
from ..plan.tables import Plan, Stage
from ..plan.tiling import GRID_SHAPES
from .slopes import Hinge, hinges, next_slopes, pair_slopes, prepare_runs, slopes_record
from .sums import is_whole, pair_target
from .triples import queue_unordered, select_arms
from .workspace import by_triple

_CLAIM = 16


class Pulls(NamedTuple):
    """The gradient by each centre-to-neighbour vector, kept apart so that no two threads race."""

    offsets: np.ndarray  # per row
    atoms: np.ndarray
    gradients: np.ndarray
    strains: np.ndarray  # per row


@cache
def vjp_record(dtype: np.dtype) -> np.dtype:
    weighed = record(
        **dict.fromkeys(("by_a", "by_b", "by_theta"), by_triple(dtype)),
        cotangents=(dtype, max(rounded_up(rows * columns) for rows, columns in GRID_SHAPES)),
    )
    return slopes_record(dtype, weighed=weighed, gradients=(dtype, (3, ROOM)))


@jit
def _pull_pairs(stage: Stage, work: Record, cotangent: np.ndarray) -> None:
    neighbors = work.walker.neighbors
    for group in range(len(stage.groups)):
        for run in range(prepare_runs(stage, group, work.walker, work.pairs)):
            target = pair_target(stage, group, neighbors, run)
            for index in range(target.first_tile, target.last_tile):
                tile = stage.tiles[index]
                zeros = zeros_for(cotangent, tile.lanes)
                weights = gather(cotangent[target.column :], tile.columns, 0, zeros) * target.scale
                weights = where(lane_numbers(weights) < tile.count, weights, 0)
                for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
                    pull = lane(
                        lane_sum(weights * pair_slopes(stage, index, neighbors, work.pairs, n)), 0
                    )
                    for axis in range(3):
                        work.gradients[axis, n] += pull * neighbors.direction[axis, n]


@jit
def _weigh_tile(triples: Record, piece: int, tile: Record, weighed: Record) -> None:
    """Add a tile's share to each triple's gradient by a, b and θ."""
    start, stop = np.int64(triples.piece_start[piece]), np.int64(triples.piece_start[piece + 1])
    for at in range(start & -width(triples.a), stop, width(triples.a)):
        by_a = by_b = by_theta = zero = broadcast(triples.a, 0)
        for i in range(len(tile.radial)):
            angular = turning = zero
            for j in range(len(tile.angular)):
                weight, q = weighed.cotangents[i * len(tile.angular) + j], tile.angular[j]
                angular += weight * load(triples.angular, (q, at))
                turning += weight * load(triples.angular_by_theta, (q, at))
            p = tile.radial[i]
            by_a += angular * load(triples.radial_by_a, (p, at))
            by_b += angular * load(triples.radial_by_b, (p, at))
            by_theta += angular * load(triples.radial_by_theta, (p, at))
            by_theta += turning * load(triples.radial, (p, at))
        place = lane_numbers(zero) + at
        inside = (place >= start) & (place < stop)
        add_to(weighed.by_a, at, where(inside, by_a, 0))
        add_to(weighed.by_b, at, where(inside, by_b, 0))
        add_to(weighed.by_theta, at, where(inside, by_theta, 0))


@jit
def _weigh_chunk(stage: Stage, triples: Record, cotangent: np.ndarray, weighed: Record) -> None:
    for at in range(0, triples.count, width(triples.a)):
        for pulls in (weighed.by_a, weighed.by_b, weighed.by_theta):
            store(pulls, at, broadcast(triples.a, 0))
    for piece in range(triples.n_pieces):
        target = stage.targets[triples.piece_target[piece]]
        for index in range(target.first_tile, target.last_tile):
            tile = stage.tiles[index]
            if is_whole(tile):
                first, zeros = target.column + tile.columns[0], zeros_for(cotangent, tile.lanes)
                store(weighed.cotangents, 0, load_like(cotangent, first, zeros) * target.scale)
            else:
                weighed.cotangents[: len(tile.lanes)] = 0
                for i in range(tile.count):
                    weight = cotangent[target.column + tile.columns[i]]
                    weighed.cotangents[tile.lanes[i]] = weight * target.scale
            _weigh_tile(triples, piece, tile, weighed)


@jit
def _pull_on(
    work: Record, neighbors: np.ndarray, at: int, hinge: Hinge, by_length: np.ndarray
) -> None:
    triples = work.triples
    stretching, turning = load(by_length, at), load(work.weighed.by_theta, at)
    x = all_lanes(stretching * hinge.stretch[0] + turning * hinge.turn[0])
    y = all_lanes(stretching * hinge.stretch[1] + turning * hinge.turn[1])
    z = all_lanes(stretching * hinge.stretch[2] + turning * hinge.turn[2])
    for i in range(min(width(triples.a), triples.count - at)):
        n = np.uint32(neighbors[np.uint32(at + i)])
        work.gradients[0, n] += x[i]
        work.gradients[1, n] += y[i]
        work.gradients[2, n] += z[i]


@jit
def _pull_triples(stage: Stage, work: Record, cotangent: np.ndarray) -> None:
    triples = work.triples
    for group in range(len(stage.groups)):
        if not select_arms(stage.groups[group], work.walker, work.arms):
            continue
        queue_unordered(stage, group, work.arms, triples)
        while next_slopes(stage, group, work.arms, triples):
            _weigh_chunk(stage, triples, cotangent, work.weighed)
            for at in range(0, triples.count, width(triples.a)):
                of_j, of_k = hinges(triples, at)
                _pull_on(work, triples.j, at, of_j, work.weighed.by_a)
                _pull_on(work, triples.k, at, of_k, work.weighed.by_b)


_pull_all_pairs, _pull_all_triples = unrolled(_pull_pairs), unrolled(_pull_triples)


@parallel
def compute_pulls(job: tuple[Search, np.ndarray, Plan, np.ndarray, Pulls], thread: int) -> None:
    search, workspaces, plan, cotangent, pulls = job
    work = workspaces[thread]
    walker, neighbors = work.walker, work.walker.neighbors
    begin_walk(walker, thread)
    while next_center(search, walker):
        prefetch_next_row(search, walker, cotangent, 0)
        for at in range(0, neighbors.count, width(neighbors.r)):
            for axis in range(3):
                store(work.gradients, (axis, at), broadcast(neighbors.r, 0))
        _pull_all_pairs(plan.pair_stages, (work, cotangent[walker.row]))
        prefetch_next_row(search, walker, cotangent, 1)
        _pull_all_triples(plan.triple_stages, (work, cotangent[walker.row]))
        prefetch_next_row(search, walker, cotangent, 2)
        first = pulls.offsets[walker.row]
        for n in range(neighbors.count):
            pulls.atoms[first + n] = neighbor_atom(walker, n)
            for axis in range(3):
                pulls.gradients[first + n, axis] = work.gradients[axis, n]
        for a in range(3):
            for b in range(3):
                total = broadcast(neighbors.r, 0)
                for at in range(0, neighbors.count, width(neighbors.r)):
                    offset = load(neighbors.r, at) * load(neighbors.direction, (a, at))
                    total += offset * load(work.gradients, (b, at))
                pulls.strains[walker.row, a, b] = lane(lane_sum(total), 0)


@parallel
def sum_pulls(job: tuple[Pulls, np.ndarray, np.ndarray, Gradient, np.ndarray], thread: int) -> None:
    """Each structure is summed by one thread in row order, so the bits never depend on threads."""
    pulls, row_offsets, centers, (positions, strains), claimed = job
    for structure in share_of(len(strains), _CLAIM, claimed):
        for row in range(row_offsets[structure], row_offsets[structure + 1]):
            x = y = z = 0.0
            for pair in range(pulls.offsets[row], pulls.offsets[row + 1]):
                gradient, atom = pulls.gradients[pair], np.uint64(pulls.atoms[pair])
                for axis in range(3):
                    positions[atom, axis] += gradient[axis]
                x, y, z = x + gradient[0], y + gradient[1], z + gradient[2]
            own = positions[centers[row]]
            own[0], own[1], own[2] = own[0] - x, own[1] - y, own[2] - z
            for a in range(3):
                for b in range(3):
                    strains[structure, a, b] += pulls.strains[row, a, b]
