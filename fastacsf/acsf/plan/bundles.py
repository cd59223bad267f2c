"""The Jacobian's view of a stage. A *bundle* is a target's functions that share one vector."""

from typing import NamedTuple

import numpy as np

from ...data.ragged import offsets_from
from ...simd.vectors import width_of
from .tables import Stage
from .tiling import in_lots


class Bundled(NamedTuple):
    """A target has the bundles from `offsets[first_tile]` up to `offsets[last_tile]`."""

    stage: Stage
    offsets: np.ndarray
    bundles: np.ndarray


def _cells(tiles: np.ndarray) -> list[tuple[int, int, int]]:
    """The column, radial factor and angular factor of each function, by column."""
    cells: list[tuple[int, int, int]] = []
    for tile in tiles:
        count = tile["count"]
        i, j = np.divmod(tile["lanes"][:count], len(tile["angular"]))
        cells += zip(tile["columns"][:count], tile["radial"][i], tile["angular"][j], strict=True)
    return sorted(cells)


def bundled(stage: Stage, dtype: np.dtype) -> Bundled:
    """Of a three-body stage."""
    lanes, rows = width_of(dtype), []
    counts = np.zeros(len(stage.tiles), np.int64)
    for first, last in np.unique(stage.targets[["first_tile", "last_tile"]]).tolist():
        for lot in in_lots(_cells(stage.tiles[first:last]), lanes):
            in_order = lot[-1][0] - lot[0][0] == len(lot) - 1
            padded = [*lot, *[lot[0]] * (lanes - len(lot))]
            rows.append((len(lot), in_order, *zip(*padded, strict=True)))
            counts[first] += 1
    lists = [(name, "u4", (lanes,)) for name in ("columns", "radial", "angular")]
    bundle = np.dtype([("count", "u4"), ("in_order", "u4"), *lists], align=True)
    return Bundled(stage, offsets_from(counts), np.array(rows, bundle))
