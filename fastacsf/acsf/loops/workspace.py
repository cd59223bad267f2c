"""The scratch records that several loops share. Pages that a job never touches cost nothing."""

import numpy as np
from numpy.typing import DTypeLike

from ...data.elements import SYMBOLS
from ...neighbors.nearby import ROOM, neighbor_record
from ...neighbors.walk import walker_record
from ...runtime.scratch import record
from ..plan.groups import MAX_FACTORS

CHUNK_BYTES = 1024
"""Triples are handled in chunks whose factor rows, of about this size, stay in the L1 cache."""

MAX_PREPARED = 3
"""For each neighbour: a two-body envelope, and up to two arguments that it prepares."""

_MAX_SPANS = len(SYMBOLS) * (len(SYMBOLS) + 1) // 2 + 1

_SPAN = np.dtype(
    [(name, "u4") for name in ("first_j", "last_j", "first_k", "last_k", "target")], align=True
)


def by_triple(dtype: DTypeLike, *rows: int, working: np.dtype | None = None) -> np.dtype:
    """A field with a number for each triple of a chunk, in each of its `rows`."""
    # A chunk ends with all the triples of its last arm.
    length = CHUNK_BYTES // np.dtype(working or dtype).itemsize + ROOM
    return np.dtype((dtype, (*rows, length)))


def triples_record(dtype: np.dtype, **more: DTypeLike) -> np.dtype:
    """The queue of spans, and the chunk of triples that is laid out from it."""
    return record(
        **dict.fromkeys(("count", "next_span", "next_arm", "n_pieces"), "i8"),
        n_spans="u4",
        spans=(_SPAN, _MAX_SPANS),
        piece_start=("u4", _MAX_SPANS),
        piece_target=("u4", _MAX_SPANS),
        **dict.fromkeys(("a", "b", "half_sin2", "half_cos2"), by_triple(dtype)),
        **dict.fromkeys(("radial", "angular"), by_triple(dtype, MAX_FACTORS)),
        **more,
    )


def workspace_record(dtype: np.dtype, **more: DTypeLike) -> np.dtype:
    """One thread's memory: the walk, the neighbours within one group's cutoff, and `more`."""
    return record(walker=walker_record(dtype), arms=neighbor_record(dtype), **more)
