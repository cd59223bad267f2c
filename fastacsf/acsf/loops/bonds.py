"""What the derivative loops know of a centre's neighbours, and of its triples, as jets.

A *bond* is the direction and length of the vector from the centre to a neighbour. A *strip* is the
triples (j, k), (j, k + 1), … that were laid out from one vector of arms.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from ...neighbors.nearby import ROOM
from ...neighbors.walk import neighbor_atom
from ...runtime.jit import Int, Record, jit
from ...simd.jets import Jet, load_jet, load_wide_jet, on_jets, orders, spread_jet, store_jet
from ...simd.masks import append_lanes, bits_of, compress, count_true
from ...simd.maths import where
from ...simd.memory import WIDE, broadcast, load, pick, store, width
from ...simd.vectors import Vec, lane_numbers
from ..plan.tables import Stage
from .held import applies
from .slopes import Shape, angular_slope, pair_slope, prepared_slopes
from .sums import pair_tile
from .triples import chunk_maker, queue_unordered, select_arms
from .workspace import MAX_PREPARED, by_triple, triples_record, workspace_record

Bond = tuple[Jet, Jet, Jet, Jet]
LENGTH = 3
"""The place of the length in a bond, after the three components of the direction."""

Motion = tuple[np.ndarray, np.ndarray]
"""The velocity of each atom, and the strain rate of each structure."""

_STRIP = np.dtype([(name, "u4") for name in ("j", "k", "at", "bits")], align=True)
_MANY_ARMS = 12


def bonds_record(dtype: np.dtype, n_orders: int, **more: DTypeLike) -> np.dtype:
    """The workspace of a derivative loop on jets of `n_orders`, with `more` fields of its own."""
    bonds = (dtype, (n_orders, 4, ROOM))
    triples = triples_record(
        dtype,
        bonds=bonds,  # of the arms
        shapes=by_triple(dtype, n_orders, 4),
        j=by_triple("u4", working=dtype),  # the arms of each triple
        k=by_triple("u4", working=dtype),
        n_strips="i8",
        strips=by_triple(_STRIP, working=dtype),  # none is empty
    )
    prepared = (dtype, (n_orders, MAX_PREPARED, 2, ROOM))
    return workspace_record(dtype, bonds=bonds, prepared=prepared, triples=triples, **more)


@jit
def load_four(field: np.ndarray, at: Int) -> Bond:
    x, y = load_jet(field, (0, at)), load_jet(field, (1, at))
    return x, y, load_jet(field, (2, at)), load_jet(field, (3, at))


@jit
def spread_bond(bonds: np.ndarray, n: Int) -> Bond:
    like = broadcast(bonds, 0)
    x, y = spread_jet(bonds, (0, n), like), spread_jet(bonds, (1, n), like)
    return x, y, spread_jet(bonds, (2, n), like), spread_jet(bonds, (3, n), like)


@jit
def load_shape(triples: Record, at: int) -> Shape:
    shapes = triples.shapes
    a, b = load_wide_jet(shapes, (0, at)), load_wide_jet(shapes, (1, at))
    return a, b, load_wide_jet(shapes, (2, at)), load_wide_jet(shapes, (3, at))


@on_jets
def bond_gradient(pull: Bond, bond: Bond) -> tuple[Jet, ...]:
    """From a gradient by a bond to that by its vector. A direction can only turn."""
    (*by_direction, by_length), (*direction, length) = pull, bond
    x, y, z = (by * u for by, u in zip(by_direction, direction, strict=True))
    along, inverse = x + y + z, 1 / length
    pairs = zip(by_direction, direction, strict=True)
    return tuple((by - along * u) * inverse + by_length * u for by, u in pairs)


@jit
def _copy_bonds(neighbors: Record, bonds: np.ndarray) -> None:
    """A vector's worth of harmless bonds follows, at rest."""
    zero = broadcast(bonds, 0)
    for at in range(0, neighbors.count + width(bonds), width(bonds)):
        present = lane_numbers(zero) < neighbors.count - at
        for axis in range(3):
            direction = load(neighbors.direction, (axis, at))
            store(bonds, (0, axis, at), where(present, direction, 0))
        store(bonds, (0, LENGTH, at), where(present, load(neighbors.r, at), neighbors.r[0]))
        for order in range(1, len(bonds)):
            for which in range(4):
                store(bonds, (order, which, at), zero)


@jit
def find_bonds(work: Record) -> None:
    _copy_bonds(work.walker.neighbors, work.bonds)


@jit
def move_bonds(work: Record, motion: Motion) -> None:
    """Find how fast the bonds change."""
    walker, bonds, (velocities, strain_rates) = work.walker, work.bonds, motion
    strain = strain_rates[walker.structure]
    for n in range(walker.neighbors.count):
        atom = np.uint64(neighbor_atom(walker, n))
        for axis in range(3):
            bonds[1, axis, n] = velocities[atom, axis] - velocities[walker.atom, axis]
    for at in range(0, walker.neighbors.count, width(bonds)):
        r, receding = load(bonds, (0, LENGTH, at)), broadcast(bonds, 0)
        for b in range(3):
            velocity = load(bonds, (1, b, at))
            for a in range(3):
                velocity += r * load(bonds, (0, a, at)) * strain[a, b]
            store(bonds, (1, b, at), velocity)
            receding += velocity * load(bonds, (0, b, at))
        store(bonds, (1, LENGTH, at), receding)
        for axis in range(3):
            across = load(bonds, (1, axis, at)) - receding * load(bonds, (0, axis, at))
            store(bonds, (1, axis, at), across * (1 / r))


@jit
def prepare_runs(stage: Stage, group: int, work: Record) -> int:
    """Evaluate a two-body envelope and its slope. Returns how many runs of neighbours need it."""
    if not applies(stage.groups[group], work.walker):
        return 0
    neighbors, envelope = work.walker.neighbors, pick(stage.envelope, group)
    for at in range(0, neighbors.count, width(work.bonds)):
        prepared = prepared_slopes(envelope, load_jet(work.bonds, (LENGTH, at)))
        for which in range(len(prepared)):
            store_jet(work.prepared, (which, 0, at), prepared[which][0])
            store_jet(work.prepared, (which, 1, at), prepared[which][1])
    return neighbors.runs


@jit
def _prepared(work: Record, which: int, n: Int, like: Vec) -> tuple[Jet, Jet]:
    value = spread_jet(work.prepared, (which, 0, n), like)
    return value, spread_jet(work.prepared, (which, 1, n), like)


@jit
def pair_slopes(stage: Stage, tile: int, work: Record, n: Int) -> Jet:
    """d/dr of a tile's two-body functions, for neighbour `n`."""
    radial, like = pair_tile(stage, tile, work.walker.neighbors)
    arguments = _prepared(work, 1, n, like), _prepared(work, 2, n, like)
    return pair_slope(radial, pick(stage.envelope, 0), (_prepared(work, 0, n, like), *arguments))


@jit
def store_angulars(stage: Stage, group: Record, shape: Shape, rows: np.ndarray, at: int) -> None:
    """`rows[:, 0]` gets the group's angular factors, and `rows[:, 1]` their slopes."""
    for q in range(group.n_angular):
        angular = pick(stage.angular, group.first_angular + q)
        value, slope = angular_slope(angular, shape, group.cos_scale)
        store_jet(rows, (0, q, at), value)
        store_jet(rows, (1, q, at), slope)


@jit
def queue_triples(stage: Stage, group: int, work: Record) -> bool:
    """Choose a group's arms, and queue each pair of them. False if there is none."""
    arms, bonds = work.arms, work.triples.bonds
    if not select_arms(stage.groups[group], work.walker, arms) or arms.count < 2:
        return False
    _copy_bonds(arms, bonds)
    for order in range(1, len(bonds)):
        for arm in range(arms.count):
            for which in range(4):
                bonds[order, which, arm] = work.bonds[order, which, arms.source[arm]]
    queue_unordered(stage, group, arms, work.triples)
    return True


@on_jets
def _shape(first: Bond, second: Bond) -> Shape:
    """For unit vectors u and v, |u − v| = 2 sin(θ/2) and |u + v| = 2 cos(θ/2)."""
    (*u, a), (*v, b) = first, second
    apart, together = ([(y + sign * x) ** 2 for x, y in zip(u, v, strict=True)] for sign in (-1, 1))
    return a, b, *(0.25 * (x + y + z) for x, y, z in (apart, together))


@chunk_maker
@jit
def _next_chunk(
    arms: Record,
    j: Int,
    k: int,
    count: int,
    triples: Record,
    at: int,
    longest: float,
    numbered: bool,
) -> int:
    """Leave out the triples whose third side is longer than `longest`."""
    shape = _shape(spread_bond(triples.bonds, j), load_four(triples.bonds, k))
    a, b, half_sin2 = orders(shape[0])[0], orders(shape[1])[0], orders(shape[2])[0]
    kept = lane_numbers(a) < count
    if longest < math.inf:
        kept = kept & ((a - b) * (a - b) + 4 * a * b * half_sin2 < longest * longest)
    store_jet(triples.shapes, (0, at), shape[0])
    for which in range(1, 4):
        for order in range(len(triples.shapes)):
            store(triples.shapes, (order, which, at), compress(orders(shape[which])[order], kept))
    if numbered:
        store(triples.j, at, broadcast(triples.j, j))
        append_lanes(triples.k, at, kept, k)
    else:
        strip = triples.strips[np.uint64(triples.n_strips)]
        strip.j, strip.k, strip.at, strip.bits = j, k, at, bits_of(kept)
        triples.n_strips += bits_of(kept) != 0
    return count_true(kept)


@jit
def next_triples(group: Record, work: Record, numbered: bool) -> bool:
    """Lay out the next chunk's shapes, with each triple's arms if `numbered`, else its strips."""
    arms, triples = work.arms, work.triples
    longest = group.cutoff if group.closed and arms.count > _MANY_ARMS else math.inf
    triples.n_strips = 0
    found = _next_chunk(arms, triples, (longest, numbered))
    for at in range(triples.count, triples.count + WIDE, width(arms.r)):  # harmless triangles
        for which in range(4):
            store(
                triples.shapes, (0, which, at), broadcast(arms.r, arms.r[0] if which < 2 else 0.5)
            )
            for order in range(1, len(triples.shapes)):
                store(triples.shapes, (order, which, at), broadcast(arms.r, 0))
    return found


@jit
def piece_range(triples: Record, piece: int) -> tuple[Int, Int]:
    return np.int64(triples.piece_start[piece]), np.int64(triples.piece_start[piece + 1])
