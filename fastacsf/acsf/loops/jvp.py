"""The loop of the Jacobian-vector product: how fast the rows change as the atoms move."""

from functools import cache

import numpy as np

from ...neighbors.lattice import dot
from ...neighbors.nearby import ROOM
from ...neighbors.walk import Search, begin_walk, neighbor_atom, next_center
from ...runtime.jit import Record, jit, unrolled
from ...runtime.parallel import parallel
from ...simd.memory import broadcast, gather, width, zeros_for
from ..plan.tables import Plan, Stage
from .held import Row
from .hinges import (
    Vec3,
    add_rates,
    evaluate_rates,
    hinges,
    next_slopes,
    pair_slopes,
    prepare_runs,
    rates_record,
    slopes_record,
)
from .output import WRITER, Output, begin_output, open_row
from .sums import add_to_tile, pair_target
from .triples import queue_unordered, select_arms


@cache
def jvp_record(dtype: np.dtype) -> np.dtype:
    velocities = (dtype, (3, ROOM))  # of each neighbour, as the centre sees it
    return slopes_record(dtype, rates=rates_record(dtype), velocities=velocities, writer=WRITER)


@jit
def _gather_vectors(vectors: np.ndarray, indices: np.ndarray, at: int) -> Vec3:
    like = broadcast(vectors, 0)
    x, y = gather(vectors[0], indices, at, like), gather(vectors[1], indices, at, like)
    return x, y, gather(vectors[2], indices, at, like)


@jit
def _move_pairs(stage: Stage, work: Record, row: Row) -> None:
    neighbors = work.walker.neighbors
    for group in range(len(stage.groups)):
        for run in range(prepare_runs(stage, group, work.walker, work.pairs)):
            target = pair_target(stage, group, neighbors, run)
            for tile in range(target.first_tile, target.last_tile):
                sums = zeros_for(neighbors.r, stage.tiles[tile].lanes)
                for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
                    receding = 0.0
                    for axis in range(3):
                        receding += neighbors.direction[axis, n] * work.velocities[axis, n]
                    sums += pair_slopes(stage, tile, neighbors, work.pairs, n) * receding
                add_to_tile(row, target, stage.tiles[tile], sums)


@jit
def _move_triples(stage: Stage, work: Record, row: Row) -> None:
    triples = work.triples
    for group in range(len(stage.groups)):
        if not select_arms(stage.groups[group], work.walker, work.arms):
            continue
        queue_unordered(stage, group, work.arms, triples)
        while next_slopes(stage, group, work.arms, triples):
            for at in range(0, triples.count, width(triples.a)):
                of_j, of_k = hinges(triples, at)
                j_moves = _gather_vectors(work.velocities, triples.j, at)
                k_moves = _gather_vectors(work.velocities, triples.k, at)
                turning = dot(of_j.turn, j_moves) + dot(of_k.turn, k_moves)
                motion = dot(of_j.stretch, j_moves), dot(of_k.stretch, k_moves), turning
                evaluate_rates(stage.groups[group], triples, at, motion, work.rates, 0)
            for piece in range(triples.n_pieces):
                add_rates(stage, triples, piece, work.rates, 0, row)


_move_all_pairs, _move_all_triples = unrolled(_move_pairs), unrolled(_move_triples)


@parallel
def compute_rates(
    job: tuple[Search, np.ndarray, Plan, Output, np.ndarray, np.ndarray], thread: int
) -> None:
    search, workspaces, plan, out, velocities, strain_rates = job
    work = workspaces[thread]
    walker, neighbors = work.walker, work.walker.neighbors
    begin_walk(walker, thread)
    begin_output(work.writer)
    while next_center(search, walker):
        row = open_row(search, out, walker, work.writer)
        if not len(row.values):
            continue
        strain = strain_rates[walker.structure]
        for n in range(neighbors.count):
            for b in range(3):
                velocity = velocities[neighbor_atom(walker, n), b] - velocities[walker.atom, b]
                for a in range(3):
                    velocity += neighbors.r[n] * neighbors.direction[a, n] * strain[a, b]
                work.velocities[b, n] = velocity
        _move_all_pairs(plan.pair_stages, (work, row))
        _move_all_triples(plan.triple_stages, (work, row))
