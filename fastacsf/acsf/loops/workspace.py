"""One thread's working memory. Pages that a job never touches cost nothing."""

from functools import cache

import numpy as np

from ...data.elements import SYMBOLS
from ...neighbors.nearby import ROOM, neighbor_record
from ...neighbors.walk import walker_record
from ...runtime.scratch import record
from ...simd.products import rounded_up
from ..plan.tables import MAX_FACTORS
from ..plan.tiling import GRID_SHAPES

CHUNK_BYTES = 1024
"""Triples are handled in chunks whose factor rows, of about this size, stay in the L1 cache."""

HASH_SLOTS = 1 << 13


@cache
def workspace_record(dtype: np.dtype) -> np.dtype:
    chunk = CHUNK_BYTES // dtype.itemsize
    length = chunk + ROOM  # a chunk ends with all the triples of its last arm
    spans = len(SYMBOLS) * (len(SYMBOLS) + 1) // 2
    row, factors = (dtype, length), (dtype, (MAX_FACTORS, length))
    triples = record(
        **dict.fromkeys(("count", "next_span", "next_arm", "pieces"), "i8"),
        spans="u4",
        span=("u4", (spans + 1, 5)),
        piece_start=("u4", spans + 1),
        piece_block=("u4", spans + 1),
        **dict.fromkeys(("a", "b", "half_sin2", "half_cos2"), row),
        radial=factors,
        angular=factors,
        j=("u4", length),
        k=("u4", length),
        # For values:
        weight=row,
        arm_weight=(dtype, ROOM),
        arm_number=("u4", ROOM),
        arm_factors=(dtype, (ROOM, MAX_FACTORS)),
        # For derivatives:
        to_j=(dtype, (3, length)),
        to_k=(dtype, (3, length)),
        radial_by_a=factors,
        radial_by_b=factors,
        radial_by_theta=factors,
        angular_by_theta=factors,
        radial_rate=(dtype, (3, MAX_FACTORS, length)),
        angular_rate=(dtype, (3, MAX_FACTORS, length)),
        pulls=(dtype, (3, length)),
        cotangents=(dtype, max(rounded_up(rows * columns) for rows, columns in GRID_SHAPES)),
    )
    return record(
        walker=walker_record(dtype),
        arms=neighbor_record(dtype),
        triples=triples,
        envelope=(dtype, (3, ROOM)),  # its value, and the arguments of the two-body formulas
        # For derivatives:
        envelope_slope=(dtype, (3, ROOM)),
        vectors=(dtype, (3, ROOM)),
        entry=("i8", ROOM),
        entry_atom=("i8", ROOM),
        hashed=("i8", HASH_SLOTS),
    )
