"""Going through every pair, for the exact searches that no bound helps."""

import logging
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...data.ragged import spans
from ..comparison import Comparison, kernel_of
from .results import Advance

logger = logging.getLogger("fastacsf")

LONG_SECONDS = 3600
_SURELY_QUICK = 1e10  # pairs of rows
_TIMED_ROWS = 1500


class Cell(NamedTuple):
    """One batch against another. Within one collection, a pair counts only above the diagonal."""

    first: np.ndarray
    second: np.ndarray
    values: np.ndarray
    squares: np.ndarray
    diagonal: bool


def cells(comparison: Comparison, rows: slice, columns: slice, advance: Advance) -> Iterator[Cell]:
    for a, b in comparison.grid(rows, columns):
        left, right = comparison.batches(a, b)
        values = kernel_of(left, right)
        squares = left.squared_distances(right, values)
        yield Cell(left.indices, right.indices, values, squares, left is right)
        if advance:
            advance(values.size // 2 if left is right else values.size)


def pair_count(comparison: Comparison) -> int:
    return comparison.shape[0] * comparison.shape[1] // (2 if comparison.symmetric else 1)


def announce_if_long(comparison: Comparison, share: float = 1.0) -> None:
    """Time a few pairs, and warn if this `share` of them all will take hours."""
    rows = [float(side.sizes.sum()) for side in comparison.sides]
    if share * rows[0] * rows[1] < _SURELY_QUICK:
        return
    first = (
        spans(side.rows.offsets[: _TIMED_ROWS + 1], _TIMED_ROWS)[0] for side in comparison.sides
    )
    left, right = (side.batch(span) for side, span in zip(comparison.sides, first, strict=True))
    left[:1].against(right)  # compiles
    began = time.monotonic()
    left.against(right)
    timed = [float(batch.side.sizes[batch.indices].sum()) for batch in (left, right)]
    seconds = (time.monotonic() - began) * share * rows[0] * rows[1] / (timed[0] * timed[1])
    seconds /= 2 if comparison.symmetric else 1
    if seconds > LONG_SECONDS:
        logger.warning(
            "this exact search compares %s pairs, which will take about %.1f hours. A shortlist "
            "(shortlist=200, or --shortlist 200) is far quicker, and reports its recall",
            f"{pair_count(comparison):,}",
            seconds / 3600,
        )
