"""The loop of the Jacobian-vector product: how fast the rows change as the atoms move."""

from functools import cache

import numpy as np

from ...neighbors.walk import Search, begin_walk, next_center
from ...runtime.jit import Record, jit, unrolled
from ...runtime.parallel import parallel
from ...simd.jets import store_jet
from ...simd.memory import WIDE, pick, zeros_for
from ..plan.groups import MAX_FACTORS
from ..plan.tables import Plan, Stage
from .bonds import (
    LENGTH,
    bonds_record,
    find_bonds,
    load_shape,
    move_bonds,
    next_triples,
    pair_slopes,
    prepare_runs,
    queue_triples,
)
from .held import Row
from .output import WRITER, Output, begin_output, open_row
from .slopes import value_of
from .sums import add_products, add_to_tile, pair_target
from .workspace import by_triple


@cache
def jvp_record(dtype: np.dtype) -> np.dtype:
    factors = by_triple(dtype, 2, MAX_FACTORS)
    return bonds_record(dtype, 2, radial=factors, angular=factors, writer=WRITER)


@jit
def _move_pairs(stage: Stage, work: Record, row: Row) -> None:
    neighbors = work.walker.neighbors
    for group in range(len(stage.groups)):
        for run in range(prepare_runs(stage, group, work)):
            target = pair_target(stage, group, neighbors, run)
            for tile in range(target.first_tile, target.last_tile):
                sums = zeros_for(neighbors.r, stage.tiles[tile].lanes)
                for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
                    sums += pair_slopes(stage, tile, work, n).value * work.bonds[1, LENGTH, n]
                add_to_tile(row, target, stage.tiles[tile], sums)


@jit
def _store_factors(stage: Stage, index: int, work: Record) -> None:
    group = stage.groups[index]
    for at in range(0, work.triples.count, WIDE):
        shape = load_shape(work.triples, at)
        envelope = value_of(pick(stage.envelope, index), shape, group.cos_scale, 1)
        for p in range(group.n_radial):
            radial = pick(stage.radial, group.first_radial + p)
            store_jet(work.radial, (p, at), value_of(radial, shape, group.cos_scale, envelope))
        for q in range(group.n_angular):
            angular = pick(stage.angular, group.first_angular + q)
            store_jet(work.angular, (q, at), value_of(angular, shape, group.cos_scale, 1))


@jit
def _move_triples(stage: Stage, work: Record, row: Row) -> None:
    factors = (work.radial[1], work.radial[0]), (work.angular[0], work.angular[1])  # R′ A + R A′
    for index in range(len(stage.groups)):
        if not queue_triples(stage, index, work):
            continue
        while next_triples(stage.groups[index], work, False):
            _store_factors(stage, index, work)
            for piece in range(work.triples.n_pieces):
                add_products(stage, work.triples, piece, factors, row)


_move_all_pairs, _move_all_triples = unrolled(_move_pairs), unrolled(_move_triples)


@parallel
def compute_rates(
    job: tuple[Search, np.ndarray, Plan, Output, np.ndarray, np.ndarray], thread: int
) -> None:
    search, workspaces, plan, out, velocities, strain_rates = job
    work = workspaces[thread]
    begin_walk(work.walker, thread)
    begin_output(work.writer)
    while next_center(search, work.walker):
        row = open_row(search, out, work.walker, work.writer)
        find_bonds(work)
        move_bonds(work, (velocities, strain_rates))
        _move_all_pairs(plan.pair_stages, (work, row))
        _move_all_triples(plan.triple_stages, (work, row))
