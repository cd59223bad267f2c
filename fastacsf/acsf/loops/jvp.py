"""The kernel of the Jacobian-vector product: how fast the rows change as the atoms move."""

import numpy as np

from ...neighbors.lattice import dot
from ...neighbors.walk import Search, begin_walk, neighbor_atom, next_center
from ...runtime.jit import Record, jit, unrolled
from ...runtime.parallel import parallel
from ...simd.memory import broadcast, gather, width, zeros_for
from ...simd.vectors import Vec
from ..plan.tables import Plan, Stage
from .slopes import add_rates, evaluate_rates, hinges, next_slopes, pair_slopes, prepare_runs
from .sums import add_to_tile, pair_block
from .triples import queue_unordered, select_arms


@jit
def _gather_vectors(vectors: np.ndarray, indices: np.ndarray, at: int) -> tuple[Vec, Vec, Vec]:
    like = broadcast(vectors, 0)
    x, y = gather(vectors[0], indices, at, like), gather(vectors[1], indices, at, like)
    return x, y, gather(vectors[2], indices, at, like)


@jit
def _move_pairs(stage: Stage, work: Record, row: np.ndarray) -> None:
    neighbors = work.walker.neighbors
    for group in range(len(stage.groups)):
        for run in range(prepare_runs(stage, group, work)):
            block = pair_block(stage, group, neighbors, run)
            for tile in range(block.first_tile, block.last_tile):
                sums = zeros_for(neighbors.r, stage.tiles[tile].lanes)
                for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
                    receding = 0.0
                    for axis in range(3):
                        receding += neighbors.direction[axis, n] * work.vectors[axis, n]
                    sums += pair_slopes(stage, tile, work, n) * receding
                add_to_tile(row, block, stage.tiles[tile], sums)


@jit
def _move_triples(stage: Stage, work: Record, row: np.ndarray) -> None:
    triples = work.triples
    for group in range(len(stage.groups)):
        if not select_arms(stage.groups[group], work):
            continue
        queue_unordered(stage, group, work.arms, triples)
        while next_slopes(stage, group, work):
            for at in range(0, triples.count, width(triples.a)):
                of_j, of_k = hinges(triples, at)
                j_moves = _gather_vectors(work.vectors, triples.j, at)
                k_moves = _gather_vectors(work.vectors, triples.k, at)
                turning = dot(of_j.turn, j_moves) + dot(of_k.turn, k_moves)
                motion = dot(of_j.stretch, j_moves), dot(of_k.stretch, k_moves), turning
                evaluate_rates(stage.groups[group], triples, at, motion, 0)
            for piece in range(triples.pieces):
                add_rates(stage, triples, piece, 0, row)


_move_all_pairs, _move_all_triples = unrolled(_move_pairs), unrolled(_move_triples)


@parallel
def compute_rates(
    job: tuple[Search, np.ndarray, Plan, np.ndarray, np.ndarray, np.ndarray], thread: int
) -> None:
    search, workspaces, plan, velocities, strain_rates, out = job
    work = workspaces[thread]
    walker, neighbors = work.walker, work.walker.neighbors
    begin_walk(walker, thread)
    while next_center(search, walker):
        strain = strain_rates[walker.structure]
        for n in range(neighbors.count):
            for b in range(3):
                velocity = velocities[neighbor_atom(walker, n), b] - velocities[walker.atom, b]
                for a in range(3):
                    velocity += neighbors.r[n] * neighbors.direction[a, n] * strain[a, b]
                work.vectors[b, n] = velocity
        row = out[walker.row]
        row[:] = 0
        _move_all_pairs(plan.pair_stages, (work, row))
        _move_all_triples(plan.triple_stages, (work, row))
