"""What the derivative loops share: the formulas' slopes, and how a triangle moves.

A triple's function depends on its arms a and b and its angle θ. Running each formula on dual
numbers gives its slopes by those three, so no formula is differentiated by hand.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from ...neighbors.nearby import ROOM
from ...runtime.jit import Int, Record, jit
from ...runtime.scratch import record
from ...simd.dual import Dual
from ...simd.maths import sqrt, where
from ...simd.memory import broadcast, load, pick, store, width
from ...simd.vectors import Vec, traced
from ..plan.groups import MAX_FACTORS
from ..plan.tables import Stage
from ..terms.contracts import Formula, radial_arguments
from ..terms.formulas import One, Triangle
from .held import Row, applies
from .sums import add_products, pair_tile, prepared_for
from .triples import Triple, chunk_maker, shapes_from, store_shapes, triple_rows
from .workspace import MAX_PREPARED, by_triple, triples_record, workspace_record

Vec3 = tuple[Vec, Vec, Vec]


def slopes_record(dtype: np.dtype, **more: DTypeLike) -> np.dtype:
    """The workspace of a derivative loop, with `more` fields of its own."""
    prepared = (dtype, (MAX_PREPARED, ROOM))
    slopes = "radial_by_a", "radial_by_b", "radial_by_theta", "angular_by_theta"
    triples = triples_record(
        dtype,
        **dict.fromkeys(("j", "k"), by_triple("u4", working=dtype)),  # as neighbours
        **dict.fromkeys(("to_j", "to_k"), by_triple(dtype, 3)),
        **dict.fromkeys(slopes, by_triple(dtype, MAX_FACTORS)),
    )
    pairs = record(prepared=prepared, slopes=prepared)
    return workspace_record(dtype, pairs=pairs, triples=triples, **more)


def rates_record(dtype: np.dtype) -> np.dtype:
    """How fast each factor of each triple changes, along up to three motions."""
    return record(**dict.fromkeys(("radial", "angular"), by_triple(dtype, 3, MAX_FACTORS)))


class Slopes(NamedTuple):
    value: Vec
    by_a: Vec
    by_b: Vec
    by_theta: Vec


class Hinge(NamedTuple):
    """The gradients of an arm's length, and of θ, by the position of that arm's neighbour."""

    stretch: Vec3
    turn: Vec3


@traced
def _prepared(envelope: Formula, r: Vec) -> tuple[tuple[Vec, Vec], ...]:
    results = map(Dual.of, (envelope(Dual(r, r=1.0)), *radial_arguments(envelope, Dual(r, r=1.0))))
    return tuple((r.like(result.value), r.like(result.slope("r"))) for result in results)


@traced
def _pair_slope(radial: Formula, envelope: Formula, values: Vec3, slopes: Vec3, like: Vec) -> Vec:
    weight, *arguments = (Dual(v, r=slope) for v, slope in zip(values, slopes, strict=True))
    return (weight * radial(*arguments[: len(radial_arguments(envelope, like))])).slope("r")


@traced
def _product_at(first: Formula, second: Formula, triple: Triple) -> Slopes:
    triangle, like = Triangle.varying(*triple.shape, triple.cos_scale), triple.shape[0].like
    result = Dual.of(first(triangle) * second(triangle))
    return Slopes(*map(like, (result.value, *map(result.slope, ("a", "b", "theta")))))


@traced
def _hinge(own: Vec3, other: Vec3, length: Vec, half_sin2: Vec, half_cos2: Vec) -> Hinge:
    sine, cosine = 2 * sqrt(half_sin2 * half_cos2), half_cos2 - half_sin2
    # θ has a cusp at a straight triple. Its gradient is taken as 0, the mean over all sides.
    rate = where(sine > float(np.finfo(sine.dtype).eps ** 0.75), 1 / (sine * length), 0)
    return Hinge(own, tuple((cosine * u - v) * rate for u, v in zip(own, other, strict=True)))


@jit
def hinges(triples: Record, at: int) -> tuple[Hinge, Hinge]:
    """For neighbours j and k of the triples in one vector."""
    to_j = load((triples.to_j[0], triples.to_j[1], triples.to_j[2]), at)
    to_k = load((triples.to_k[0], triples.to_k[1], triples.to_k[2]), at)
    halves = load(triples.half_sin2, at), load(triples.half_cos2, at)
    return (
        _hinge(to_j, to_k, load(triples.a, at), *halves),
        _hinge(to_k, to_j, load(triples.b, at), *halves),
    )


@jit
def prepare_runs(stage: Stage, group: int, walker: Record, pairs: Record) -> int:
    """Evaluate a two-body envelope and its slope. Returns how many runs of neighbours need it."""
    if not applies(stage.groups[group], walker):
        return 0
    neighbors, envelope = walker.neighbors, pick(stage.envelope, group)
    for at in range(0, neighbors.count, width(pairs.prepared)):
        prepared = _prepared(envelope, load(neighbors.r, at))
        for which in range(len(prepared)):
            store(pairs.prepared, (which, at), prepared[which][0])
            store(pairs.slopes, (which, at), prepared[which][1])
    return neighbors.runs


@jit
def pair_slopes(stage: Stage, tile: int, neighbors: Record, pairs: Record, n: int) -> Vec:
    """d/dr of a tile's two-body functions, for neighbour `n`."""
    values, slopes = prepared_for(pairs.prepared, n), prepared_for(pairs.slopes, n)
    radial, zeros = pair_tile(stage, tile, neighbors)
    return _pair_slope(radial, pick(stage.envelope, 0), values, slopes, zeros)


@chunk_maker
@jit
def _next_chunk(arms: Record, j: Int, k: int, count: int, triples: Record, at: int) -> int:
    store_shapes(triples, at, shapes_from(arms, j, k))
    for axis in range(3):
        store(triples.to_j, (axis, at), broadcast(arms.r, arms.direction[axis, j]))
        store(triples.to_k, (axis, at), load(arms.direction, (axis, k)))
    store(triples.j, at, broadcast(arms.source, arms.source[j]))
    store(triples.k, at, load(arms.source, k))
    return count


@jit
def next_slopes(stage: Stage, index: int, arms: Record, triples: Record) -> bool:
    """Move to the next chunk of queued triples, and evaluate a group's factors and slopes on it."""
    found = _next_chunk(arms, triples, ())
    group, envelope = stage.groups[index], pick(stage.envelope, index)
    for at in range(0, triples.count, width(triples.a)):
        triple = Triple(load(triple_rows(triples), at), group.cos_scale)
        for p in range(group.n_radial):
            radial = _product_at(envelope, pick(stage.radial, group.first_radial + p), triple)
            store(triples.radial, (p, at), radial.value)
            store(triples.radial_by_a, (p, at), radial.by_a)
            store(triples.radial_by_b, (p, at), radial.by_b)
            store(triples.radial_by_theta, (p, at), radial.by_theta)
        for q in range(group.n_angular):
            angular = _product_at(One(), pick(stage.angular, group.first_angular + q), triple)
            store(triples.angular, (q, at), angular.value)
            store(triples.angular_by_theta, (q, at), angular.by_theta)
    return found


@jit
def evaluate_rates(
    group: Record, triples: Record, at: int, motion: Vec3, rates: Record, into: int
) -> None:
    """How fast the factors change while a, b and θ change at the rates in `motion`."""
    of_a, of_b, of_theta = motion
    for p in range(group.n_radial):
        rate = load(triples.radial_by_a, (p, at)) * of_a + load(triples.radial_by_b, (p, at)) * of_b
        rate += load(triples.radial_by_theta, (p, at)) * of_theta
        store(rates.radial, (into, p, at), rate)
    for q in range(group.n_angular):
        rate = load(triples.angular_by_theta, (q, at)) * of_theta
        store(rates.angular, (into, q, at), rate)


@jit
def add_rates(
    stage: Stage, triples: Record, piece: int, rates: Record, which: int, row: Row
) -> None:
    """Add a piece's Σ (R′ A + R A′) to a row."""
    radials = rates.radial[which], triples.radial
    angulars = triples.angular, rates.angular[which]
    add_products(stage, triples, piece, (radials, angulars), row)
