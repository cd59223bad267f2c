"""G4 with whole ζ, as a short program for each target.

A *ladder* climbs through the powers of (1 + λ cos θ)/2 that the target needs. Each *rung* takes one
multiplication from the rung before it, and lists the functions that use its power.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..terms.formulas import BehlerPower, is_closed
from .groups import MAX_FACTORS, Group
from .tiling import Cells

MAX_SUMS = MAX_FACTORS**2

NEW_BASE, SQUARE, TIMES_BASE = range(3)

_LADDER = np.dtype(
    [
        (f"{end}_{table}", "u4")
        for table in ("radial", "rung", "function")
        for end in ("first", "last")
    ],
    align=True,
)
_FUNCTION = np.dtype([("radial", "u4"), ("column", "u4")], align=True)


class Ladders(NamedTuple):
    by_tile: np.ndarray  # at a target's first tile: its ranges of the other tables
    radials: np.ndarray  # the radial factors that it needs, counted within the group
    rungs: np.ndarray
    functions: np.ndarray


def can_use_ladders(groups: Sequence[Group]) -> bool:
    """For the groups of one stage, whose formulas have the same types."""
    first, longest = groups[0], max(len(cells) for group in groups for cells in group.patterns)
    is_g4 = is_closed(first.shared.envelope) and isinstance(first.angulars[0], BehlerPower)
    return is_g4 and longest <= MAX_SUMS


def _rungs(group: Group, cells: Cells) -> Iterator[tuple[int, float, list[tuple[int, int]]]]:
    """Each rung's operation and λ/2, with the radial factor and column of its functions."""
    wanted: dict[float, dict[int, list[tuple[int, int]]]] = defaultdict(lambda: defaultdict(list))
    for p, q, column in cells:
        angular = group.angulars[q]
        assert isinstance(angular, BehlerPower)
        wanted[angular.half_lambda][int(angular.zeta)].append((p, column))
    for half_lambda, by_zeta in wanted.items():
        power = 1
        yield NEW_BASE, half_lambda, by_zeta.get(power, [])
        for zeta in sorted(by_zeta):
            while power < zeta:
                operation = SQUARE if 2 * power <= zeta else TIMES_BASE
                power += power if operation == SQUARE else 1
                yield operation, half_lambda, by_zeta.get(power, [])


def plan_ladders(groups: Sequence[Group], tile_offsets: np.ndarray, dtype: np.dtype) -> Ladders:
    """`tile_offsets` cuts the stage's tiles by pattern."""
    by_tile = np.zeros(tile_offsets[-1] + 1, _LADDER)
    radials: list[int] = []
    rungs: list[tuple[int, int, float]] = []
    functions: list[tuple[int, int]] = []
    patterns = [(group, cells) for group in groups for cells in group.patterns]
    for tile, (group, cells) in zip(tile_offsets[:-1], patterns, strict=True):
        firsts = len(radials), len(rungs), len(functions)
        radials += sorted({p for p, _, _ in cells})
        for operation, half_lambda, own in _rungs(group, cells):
            functions += own
            rungs.append((operation, len(functions), half_lambda))
        by_tile[tile] = firsts[0], len(radials), firsts[1], len(rungs), firsts[2], len(functions)
    fields = [("operation", "u4"), ("last_function", "u4"), ("half_lambda", dtype)]
    rung_table = np.array(rungs, np.dtype(fields, align=True))
    return Ladders(by_tile, np.array(radials, "u4"), rung_table, np.array(functions, _FUNCTION))
