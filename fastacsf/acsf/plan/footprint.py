"""Which blocks of a row the groups add to, for each choice of neighbour species."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...data.ragged import offsets_from
from .groups import Group

WORD_BITS = 64
"""A set of blocks is a list of words, with one bit for each block."""

MARK = np.dtype([("word", "u8"), ("bits", "i8")], align=True)


class Footprint(NamedTuple):
    """A *reach* stands for all groups of one centre, cutoff and number of neighbours.

    With `i = reach.first_choice + choice`, it adds to the blocks `marks[cuts[i]:cuts[i + 1]]`.
    """

    edges: np.ndarray
    block_of: np.ndarray  # by column; empty for dense rows
    reaches: np.ndarray
    cuts: np.ndarray
    marks: np.ndarray


def _touched(group: Group, block_of: np.ndarray, n_species: int) -> np.ndarray:
    """Pairs of a flattened choice of neighbours, in either order, and a block."""
    shape, found = (n_species,) * group.shared.n_neighbors, []
    for index, cells in enumerate(group.patterns):
        own = group.pattern_of == index
        offsets = np.array([column for _, _, column in cells], np.int64)
        blocks = block_of[group.columns[own, None] + offsets]
        is_new = np.diff(blocks, prepend=-1) != 0
        choices = group.choices[own][is_new.nonzero()[0]].T
        for ordered in (choices, choices[::-1]):
            found.append([np.ravel_multi_index(tuple(ordered), shape), blocks[is_new]])
    return np.hstack(found)


def build_footprint(
    groups: Sequence[Group], edges: np.ndarray, n_species: int, dtype: np.dtype
) -> Footprint:
    """Without `groups`, the footprint of dense rows."""
    n_blocks = len(edges) - 1
    block_of = np.repeat(np.arange(n_blocks), np.diff(edges)) if groups else np.empty(0)
    by_reach = defaultdict(list)
    for group in groups:
        # The two-body loops visit every neighbour, whatever their own cutoff.
        cutoff = math.inf if group.shared.n_neighbors == 1 else group.cutoff
        by_reach[group.shared.center, group.shared.n_neighbors, cutoff].append(group)

    reaches, touched, n_choices = [], [np.empty((2, 0), np.int64)], 0
    for (center, n_neighbors, cutoff), members in by_reach.items():
        reaches.append((center, n_neighbors, n_choices, cutoff))
        for group in members:
            touched.append(_touched(group, block_of, n_species))
            touched[-1][0] += n_choices
        n_choices += n_species**n_neighbors
    choices, blocks = np.hstack(touched)
    keys, mark_of = np.unique(choices * n_blocks + blocks // WORD_BITS, return_inverse=True)
    marks = np.zeros(len(keys), MARK)
    marks["word"] = keys % n_blocks
    np.bitwise_or.at(marks["bits"], mark_of, 1 << blocks % WORD_BITS)
    cuts = offsets_from(np.bincount(keys // n_blocks, minlength=n_choices))

    counters = [(name, "i8") for name in ("center", "n_neighbors", "first_choice")]
    table = np.array(reaches, np.dtype([*counters, ("cutoff", dtype)], align=True))
    return Footprint(np.array(edges), block_of.astype("u4"), table, cuts.astype("u4"), marks)
