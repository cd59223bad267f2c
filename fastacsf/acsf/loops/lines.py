"""Where the Jacobian's loop puts a centre's gradients.

An entry is three *lines* of values, one for each axis. The derivative by the strain is nine lines,
which hold the same blocks as the centre's own entry.
"""

from typing import NamedTuple

import numpy as np

from ...data.blocks import BlockArrays
from ...neighbors.nearby import ROOM
from ...neighbors.walk import Search
from ...runtime.jit import Int, Record, jit
from ...runtime.scratch import scratch
from ...simd.memory import all_lanes, converted, prefetch
from ...simd.shuffles import add_first
from ...simd.vectors import Vec, traced
from ..plan.footprint import Footprint
from .entries import assign_entries, assign_kinds, find_kind_blocks
from .held import is_sparse

_KIND_BLOCK = np.dtype([("block", "u4"), ("skipped", "u4")], align=True)

_LONGEST_PREFETCH = 1 << 14  # values; more would push the working set out of the cache

AHEAD = np.dtype([("start", "i8"), ("stop", "i8")], align=True)
"""The values after the centre's that have not been prefetched yet."""

Vec3 = tuple[Vec, Vec, Vec]


class Entries(NamedTuple):
    """The result, with its offsets known. The loop fills in the atoms, blocks and values."""

    footprint: Footprint
    offsets: np.ndarray  # by row
    atoms: np.ndarray
    matrix: BlockArrays  # a row of it for each entry
    strains: BlockArrays  # a row for each centre, or none


class Lines(NamedTuple):
    """The result as one thread sees it."""

    out: Entries
    kinds: np.ndarray  # its own part of the `kind_tables`


class Totals(NamedTuple):
    """Sums over neighbours: the centre's own gradient, and the strain's xx, xy, xz, yy, yz, zz."""

    own: Vec3
    strain: tuple[Vec, ...]


def kind_tables(footprint: Footprint, n_species: int, threads: int) -> np.ndarray:
    """By thread and kind: the list of its blocks, and by block, the columns before it not held."""
    n_cutoffs = len(set(footprint.reaches["cutoff"].tolist()))
    kinds = min(1 + n_species * (n_cutoffs + 1), ROOM)
    size = threads * kinds * len(footprint.edges)
    return scratch(_KIND_BLOCK, size)[:size].reshape(threads, kinds, -1)


@jit
def _list_blocks(lines: Lines, kind: int, matrix: BlockArrays, index: int) -> None:
    listed, start = lines.kinds[kind], matrix.block_offsets[index]
    for at in range(matrix.block_offsets[index + 1] - start):
        matrix.blocks[np.uint64(start + at)] = listed[at].block


@jit
def _clear(matrix: BlockArrays, start: int, stop: int) -> None:
    matrix.values[matrix.value_offsets[start] : matrix.value_offsets[stop]][:] = 0


@jit
def begin_lines(search: Search, work: Record, lines: Lines) -> None:
    """Write the atom and the blocks of each of the centre's entries, and zero its values."""
    walker, entries, out = work.walker, work.entries, lines.out
    first, origin = out.offsets[walker.row], search.batch.offsets[walker.structure]
    assign_entries(search, walker, entries)
    for entry in range(entries.count):
        out.atoms[first + entry] = entries.atom[entry] - origin
    _clear(out.matrix, first, first + entries.count)
    start, stop = out.matrix.value_offsets[first], out.matrix.value_offsets[first + entries.count]
    # If rows are visited in order, the next one follows this one, and is about as long.
    length = 0 if len(search.visits) else min(stop - start, _LONGEST_PREFETCH)
    work.ahead.start, work.ahead.stop = stop, min(stop + length, len(out.matrix.values))
    if len(out.strains.values):
        _clear(out.strains, walker.row, walker.row + 1)
    if not is_sparse(out.footprint):
        return
    assign_kinds(out.footprint, walker.neighbors, entries)
    for kind in range(entries.n_kinds):
        find_kind_blocks(search, out.footprint, walker, entries, kind)
        for at in range(entries.held.count):
            block = entries.held.blocks[at]
            lines.kinds[kind, at].block = block
            lines.kinds[kind, block].skipped = entries.held.skipped[block]
    for entry in range(entries.count):
        _list_blocks(lines, entries.kind[entry], out.matrix, first + entry)
    if len(out.strains.values):
        _list_blocks(lines, 0, out.strains, walker.row)


@jit
def prefetch_some(lines: Lines, ahead: Record, cache_lines: int) -> None:
    """Have memory deliver some of the next centre's entries while this one's are computed."""
    values = lines.out.matrix.values
    step = 64 // values.itemsize
    stop = min(ahead.start + cache_lines * step, ahead.stop)
    for at in range(ahead.start, stop, step):
        prefetch(values, at)
    ahead.start = stop


@jit
def _place(lines: Lines, kind: Int, column: Int) -> Int:
    block_of = lines.out.footprint.block_of
    if len(block_of):
        return np.uint32(column - lines.kinds[kind, block_of[np.uint32(column)]].skipped)
    return np.uint32(column)


@jit
def _add_lines(
    lines: Lines,
    kind: Int,
    matrix: BlockArrays,
    row: Int,
    target: Record,
    part: Record,
    sums: tuple,
) -> None:
    """Add one vector to each line of a row, at the columns of a two-body tile or a bundle."""
    start = np.uint64(matrix.value_offsets[row])
    length = np.uint64(matrix.value_offsets[np.uint64(row + 1)] - start) // np.uint64(len(sums))
    if part.in_order:
        at = start + _place(lines, kind, target.column + part.columns[0])
        for line in sums:
            add_first(matrix.values, at, converted(line, matrix.values), part.count)
            at += length
        return
    for line in sums:
        lanes = all_lanes(line)
        for i in range(part.count):
            at = start + _place(lines, kind, target.column + part.columns[i])
            matrix.values[at] += lanes[i]
        start += length


@traced
def no_totals(zero: Vec) -> Totals:
    return Totals((zero,) * 3, (zero,) * 6)


@traced
def _plus(totals: Totals, gradient: Vec3, bond: tuple[Vec, ...], is_other: Vec) -> Totals:
    """A rotation changes nothing, so the derivative by the strain is symmetric."""
    own = [total - is_other * by for total, by in zip(totals.own, gradient, strict=True)]
    products = [bond[3] * bond[a] * gradient[b] for a in range(3) for b in range(a, 3)]
    strain = [total + product for total, product in zip(totals.strain, products, strict=True)]
    return Totals(tuple(own), tuple(strain))


@jit
def add_gradient(
    lines: Lines, work: Record, n: Int, target: Record, part: Record, gradient: Vec3, totals: Totals
) -> Totals:
    """Add the gradient by neighbour `n` to its entry, and to the totals.

    Moving all atoms together changes nothing, which gives the centre's own entry. Its own images
    move with it, so they count for the strain only.
    """
    entry, bonds = np.uint64(work.entries.of_neighbor[n]), work.bonds
    if entry:
        row = np.uint64(lines.out.offsets[np.uint64(work.walker.row)]) + entry
        _add_lines(lines, work.entries.kind[entry], lines.out.matrix, row, target, part, gradient)
    bond = bonds[0, 0, n], bonds[0, 1, n], bonds[0, 2, n], bonds[0, 3, n]
    return _plus(totals, gradient, bond, entry != 0)


@jit
def add_totals(lines: Lines, work: Record, target: Record, part: Record, totals: Totals) -> None:
    out, row = lines.out, np.uint64(work.walker.row)
    _add_lines(lines, 0, out.matrix, np.uint64(out.offsets[row]), target, part, totals.own)
    if len(out.strains.values):
        xx, xy, xz, yy, yz, zz = totals.strain
        _add_lines(lines, 0, out.strains, row, target, part, (xx, xy, xz, xy, yy, yz, xz, yz, zz))
