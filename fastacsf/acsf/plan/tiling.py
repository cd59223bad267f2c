"""Covers the functions of a target with *tiles*: the columns whose sums are formed together."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ...simd.products import rounded_up
from ...simd.vectors import width_of

GRID_SHAPES = ((8, 4), (4, 8), (8, 2), (2, 8), (4, 4), (8, 3), (4, 3), (4, 5), (4, 6), (4, 7))
"""Radial × angular factors. A stage uses the shape that covers its grid with the least work."""

Item = TypeVar("Item")
Shape = tuple[int, int]
Cells = list[tuple[int, int, int]]
"""The radial factor, angular factor and column of each function of a target."""


class Tile(NamedTuple):
    radial: Sequence[int]  # of a grid, both lists are consecutive; the table pads them
    angular: Sequence[int]
    lanes: Sequence[int]
    columns: Sequence[int]

    @property
    def in_order(self) -> bool:
        """Whether the first lanes go to consecutive columns."""
        places = enumerate(zip(self.lanes, self.columns, strict=True))
        return all(place == (i, self.columns[0] + i) for i, place in places)


def in_lots(items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    return [items[at : at + size] for at in range(0, len(items), size)]


def _padded(items: Sequence[int], size: int) -> list[int]:
    return [*items, *[items[0]] * (size - len(items))]


def _cover_line(cells: Cells, lanes: int) -> Iterator[Tile]:
    """Two-body functions, with one in each lane."""
    for lot in in_lots(cells, lanes):
        radials, _, columns = zip(*lot, strict=True)
        yield Tile(_padded(radials, lanes), [0], range(len(lot)), columns)


def _cover_grid(cells: Cells, shape: Shape) -> Iterator[Tile]:
    """Cut the grid of three-body factors into rectangles, and keep those that hold a function."""
    found: dict[tuple[int, int, int], dict[int, int]] = defaultdict(dict)
    repeats: Counter[tuple[int, int]] = Counter()  # a function may be listed twice
    for p, q, column in cells:
        i, j = p % shape[0], q % shape[1]
        found[p - i, q - j, repeats[p, q]][i * shape[1] + j] = column
        repeats[p, q] += 1
    for (p, q, _), columns in found.items():
        height, width = (max(used) + 1 for used in np.divmod(list(columns), shape[1]))
        factors = range(p, p + height), range(q, q + width)
        yield Tile(*factors, list(columns), list(columns.values()))


def _cover(cells: Cells, shape: Shape) -> list[Tile]:
    return list(_cover_line(cells, shape[0]) if shape[1] == 1 else _cover_grid(cells, shape))


def _cost(tile: Tile, shape: Shape) -> int:
    """Rough instruction counts: the lanes' work, a tile's own overhead, and scalar stores."""
    short, long = sorted(map(rounded_up, shape))
    work = shape[0] + 4 if shape[1] == 1 else short * (long + short)
    return work if tile.in_order else work + len(tile.lanes)


def cheapest_tiling(
    patterns: Sequence[Cells], n_neighbors: int, dtype: np.dtype
) -> tuple[Shape, list[list[Tile]]]:
    """One shape for all the patterns, and the tiles of each."""
    lines = [(vectors * width_of(dtype), 1) for vectors in (1, 2, 4)]
    shapes = lines if n_neighbors == 1 else GRID_SHAPES
    covers = {shape: [_cover(cells, shape) for cells in patterns] for shape in shapes}
    best = min(shapes, key=lambda s: sum(_cost(tile, s) for tiles in covers[s] for tile in tiles))
    return best, covers[best]


def tile_table(tiles: Sequence[Tile], shape: Shape) -> np.ndarray:
    """Lane `lanes[i]` goes to `columns[i]`, counted from the target's, for i below `count`."""
    lanes = rounded_up(shape[0] * shape[1])
    lengths = *shape, lanes, lanes
    lists = [(name, "u4", (length,)) for name, length in zip(Tile._fields, lengths, strict=True)]
    rows = [(len(tile.lanes), tile.in_order, *map(_padded, tile, lengths)) for tile in tiles]
    return np.array(rows, np.dtype([("count", "u4"), ("in_order", "u4"), *lists], align=True))
