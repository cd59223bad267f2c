"""The kernel that sums the symmetry functions of each centre into its row."""

from typing import Any

import numpy as np

from ..neighbors.walk import Search, begin_walk, next_center, select_within
from ..runtime.jit import Record, jit, unrolled
from ..runtime.maths import where
from ..runtime.memory import broadcast, load, pick, store, width
from ..runtime.parallel import parallel
from ..runtime.simd import Vec, lane_sums, multiply_add, traced
from .formulas import Triangle
from .tables import Plan, Stage
from .triples import (
    Triple,
    add_to_strip,
    applies,
    in_piece,
    load_quad,
    load_triple,
    next_chunk,
    piece_vectors,
    queue_unordered,
    zero_quad,
)


@traced
def _at_distance(formula: Any, r: Vec) -> Vec:
    return r.like(formula(r))


@traced
def _at_triple(formula: Any, triple: Triple) -> Vec:
    return triple.a.like(formula(Triangle(*triple)))


@jit
def _add_pairs(stage: Stage, work: Record, row: np.ndarray) -> None:
    """Two-body sums, with one column in each lane."""
    neighbors, lanes = work.walker.neighbors, width(work.envelope)
    for group in range(len(stage.groups)):
        if not applies(stage.groups[group], work.walker):
            continue
        envelope = pick(stage.envelope, group)
        for at in range(0, neighbors.count, lanes):
            store(work.envelope, at, _at_distance(envelope, load(neighbors.r, at)))
        for run in range(neighbors.runs):
            block = stage.blocks[group * stage.n_species + neighbors.run_species[run]]
            for strip in range(block.first_strip, block.last_strip):
                radial, sums = load(stage.radial, strip * lanes), broadcast(neighbors.r, 0)
                for n in range(neighbors.run_start[run], neighbors.run_start[run + 1]):
                    r = broadcast(neighbors.r, neighbors.r[n])
                    sums += _at_distance(radial, r) * work.envelope[n]
                add_to_strip(row, block, stage.strips[strip], sums)


@jit
def _evaluate_factors(stage: Stage, index: int, triples: Record) -> None:
    group, envelope = stage.groups[index], pick(stage.envelope, index)
    for at in range(0, triples.count, width(triples.a)):
        triple = load_triple(triples, at, group)
        weight = _at_triple(envelope, triple)
        for p in range(group.n_radial):
            radial = pick(stage.radial, group.first_radial + p)
            store(triples.radial, (p, at), weight * _at_triple(radial, triple))
        for q in range(group.n_angular):
            angular = pick(stage.angular, group.first_angular + q)
            store(triples.angular, (q, at), _at_triple(angular, triple))


@jit
def _add_piece(stage: Stage, triples: Record, piece: int, row: np.ndarray) -> None:
    """Σ radial × angular over a piece, two strips at a time so that the sums stay in registers."""
    block = stage.blocks[triples.piece_block[piece]]
    start, stop = piece_vectors(triples, piece)
    for strip in range(block.first_strip, block.last_strip, 2):
        upper, lower = stage.strips[strip], stage.strips[strip + 1]
        upper_sums = lower_sums = zero_quad(triples.a)
        for at in range(start, stop, width(triples.a)):
            inside = in_piece(triples, piece, at)
            angular = load_quad(triples.angular, upper.angular, at)
            radial = where(inside, load(triples.radial, (upper.radial, at)), 0)
            upper_sums = multiply_add(radial, angular, upper_sums)
            radial = where(inside, load(triples.radial, (lower.radial, at)), 0)
            lower_sums = multiply_add(radial, angular, lower_sums)
        add_to_strip(row, block, upper, lane_sums(upper_sums))
        add_to_strip(row, block, lower, lane_sums(lower_sums))


@jit
def _add_triples(stage: Stage, work: Record, row: np.ndarray) -> None:
    """Three-body sums, with one triple in each lane."""
    for group in range(len(stage.groups)):
        if not applies(stage.groups[group], work.walker):
            continue
        select_within(work.walker.neighbors, stage.groups[group].cutoff, work.arms)
        queue_unordered(stage, group, work.arms, work.triples)
        while next_chunk(work.arms, work.triples, False):
            _evaluate_factors(stage, group, work.triples)
            for piece in range(work.triples.pieces):
                _add_piece(stage, work.triples, piece, row)


_add_all_pairs, _add_all_triples = unrolled(_add_pairs), unrolled(_add_triples)


@parallel
def compute_values(job: tuple[Search, np.ndarray, Plan, np.ndarray], thread: int) -> None:
    search, workspaces, plan, out = job
    work = workspaces[thread]
    begin_walk(work.walker, thread)
    while next_center(search, work.walker):
        row = out[work.walker.row]
        row[:] = 0
        _add_all_pairs(plan.pair_stages, (work, row))
        _add_all_triples(plan.triple_stages, (work, row))
