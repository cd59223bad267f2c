"""The loops for the gradient of Σ cotangent × values, and for how it changes as the atoms move."""

from typing import NamedTuple

import numpy as np

from ...data.gradients import Gradient
from ...neighbors.candidates import MAX_NEIGHBORS
from ...neighbors.walk import Search, begin_walk, neighbor_atom, next_center, prefetch_next_row
from ...runtime.jit import Record, jit
from ...runtime.parallel import parallel, share_of
from ...runtime.pointers import fetch_add
from ...simd.jets import Jet, on_jets, orders
from ...simd.memory import lane, store, width
from ...simd.vectors import lane_sum
from ..plan.tables import Plan
from .bonds import Bond, Motion, bond_gradient, find_bonds, load_four, move_bonds
from .pulls import begin_pulls, pull_pairs, pull_triples

LEASE = 2 * MAX_NEIGHBORS
"""For how many neighbours a thread takes room at once."""

_CLAIM = 16


class Pulls(NamedTuple):
    """The gradient by each centre-to-neighbour vector, kept apart so that no two threads race.

    A row that finds no room is left for another run, and the leases then tell how much it needs.
    """

    starts: np.ndarray  # by row, or −1 until it is done
    counts: np.ndarray
    strains: np.ndarray
    leased: np.ndarray  # a counter that the threads share
    atoms: np.ndarray
    gradients: np.ndarray


@on_jets
def _plus_strain(totals: tuple[Jet, ...], bond: Bond, gradient: tuple[Jet, ...]) -> tuple[Jet, ...]:
    products = [bond[3] * u * by for u in bond[:3] for by in gradient]
    return tuple(total + product for total, product in zip(totals, products, strict=True))


@on_jets
def _no_strain(bond: Bond) -> tuple[Jet, ...]:
    return (0.0,) * 9


@jit
def _write_row(work: Record, pulls: Pulls, first: int) -> None:
    """The last order of the jets is the result."""
    walker, count = work.walker, work.walker.neighbors.count
    strain = _no_strain(load_four(work.bonds, 0))
    for at in range(0, count, width(work.pulls)):
        bond = load_four(work.bonds, at)
        gradient = bond_gradient(load_four(work.pulls, at), bond)
        strain = _plus_strain(strain, bond, gradient)
        for axis in range(3):
            store(work.pulls, (0, axis, at), orders(gradient[axis])[-1])
    for n in range(count):
        pair = np.uint64(first + n)
        pulls.atoms[pair] = neighbor_atom(walker, n)
        for axis in range(3):
            pulls.gradients[pair, axis] = work.pulls[0, axis, n]
    for a in range(3):
        for b in range(3):
            pulls.strains[walker.row, a, b] = lane(lane_sum(orders(strain[3 * a + b])[-1]), 0)
    pulls.starts[walker.row], pulls.counts[walker.row] = first, count


@parallel
def compute_pulls(
    job: tuple[Search, np.ndarray, Plan, np.ndarray, Motion, Pulls], thread: int
) -> None:
    """With a workspace for moving jets, it gives the pulls' rates under the motion instead."""
    search, workspaces, plan, cotangent, motion, pulls = job
    work = workspaces[thread]
    walker, free, end = work.walker, 0, 0
    begin_walk(walker, thread)
    while next_center(search, walker):
        if pulls.starts[walker.row] >= 0:
            continue
        if free + walker.neighbors.count > end:
            free = fetch_add(pulls.leased, 0, LEASE)
            end = free + LEASE
        first, free = free, free + walker.neighbors.count
        if free > len(pulls.atoms):
            continue
        prefetch_next_row(search, walker, cotangent, 0)
        find_bonds(work)
        if len(work.bonds) > 1:
            move_bonds(work, motion)
        begin_pulls(work)
        pull_pairs(plan.pair_stages, (work, cotangent[walker.row]))
        prefetch_next_row(search, walker, cotangent, 1)
        pull_triples(plan.triple_stages, (work, cotangent[walker.row]))
        prefetch_next_row(search, walker, cotangent, 2)
        _write_row(work, pulls, first)


@parallel
def sum_pulls(job: tuple[Pulls, np.ndarray, np.ndarray, Gradient, np.ndarray], thread: int) -> None:
    """Each structure is summed by one thread in row order, so the bits never depend on threads."""
    pulls, row_offsets, centers, (positions, strains), claimed = job
    for structure in share_of(len(strains), _CLAIM, claimed):
        for row in range(row_offsets[structure], row_offsets[structure + 1]):
            x = y = z = 0.0
            for pair in range(pulls.starts[row], pulls.starts[row] + pulls.counts[row]):
                gradient, atom = pulls.gradients[pair], np.uint64(pulls.atoms[pair])
                for axis in range(3):
                    positions[atom, axis] += gradient[axis]
                x, y, z = x + gradient[0], y + gradient[1], z + gradient[2]
            own = positions[centers[row]]
            own[0], own[1], own[2] = own[0] - x, own[1] - y, own[2] - z
            for a in range(3):
                for b in range(3):
                    strains[structure, a, b] += pulls.strains[row, a, b]
