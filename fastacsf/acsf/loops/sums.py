"""What all loops share in turning a centre's functions into sums, and adding those to a row."""

import numpy as np

from ...runtime.jit import Record, Step, jit
from ...simd.maths import where
from ...simd.memory import add_to, all_lanes, load_like, zeros_for
from ...simd.products import row_products
from ...simd.vectors import Vec, lane_numbers
from ..plan.tables import Stage
from ..terms.contracts import Formula
from .held import Row, place_of

Matrices = tuple[np.ndarray, ...]


@jit
def pair_target(stage: Stage, group: int, neighbors: Record, run: int) -> Record:
    return stage.targets[group * stage.n_species + neighbors.run_species[run]]


@jit
def pair_tile(stage: Stage, tile: int, neighbors: Record) -> tuple[Formula, Vec]:
    """A tile's two-body formulas with one in each lane, and a vector of as many zeros."""
    zeros = zeros_for(neighbors.r, stage.tiles[0].lanes)
    return load_like(stage.radial, tile * len(stage.tiles[0].lanes), zeros), zeros


@jit
def prepared_for(rows: np.ndarray, n: int) -> tuple[float, float, float]:
    """A neighbour's envelope and the arguments of its two-body formulas, or their slopes."""
    return rows[0, n], rows[1, n], rows[2, n]


@jit
def is_whole(tile: Record) -> bool:
    """Whether all lanes go to consecutive columns."""
    return tile.in_order and tile.count == len(tile.lanes)


@jit
def add_to_tile(row: Row, target: Record, tile: Record, sums: Vec) -> None:
    """Add the lanes of `sums` to the tile's columns of a row."""
    sums, first = sums * target.scale, place_of(row, target.column + tile.columns[0])
    if is_whole(tile):
        add_to(row.values, first, sums)
    elif tile.in_order and first + len(tile.lanes) <= len(row.values):
        add_to(row.values, first, where(lane_numbers(sums) < tile.count, sums, 0))
    else:
        lanes = all_lanes(sums)
        for i in range(tile.count):
            row.values[place_of(row, target.column + tile.columns[i])] += lanes[tile.lanes[i]]


def piece_adder(products: Step) -> Step:
    """Compile the step that adds a piece's `products(factors, tile, start, stop)` to a row."""

    @jit
    def add_piece(stage: Stage, triples: Record, piece: int, factors: object, row: Row) -> None:
        target = stage.targets[triples.piece_target[piece]]
        start, stop = triples.piece_start[piece], triples.piece_start[piece + 1]
        for index in range(target.first_tile, target.last_tile):
            tile = stage.tiles[index]
            add_to_tile(row, target, tile, products(factors, tile, start, stop))

    return add_piece


@piece_adder
@jit
def add_products(factors: tuple[Matrices, Matrices], tile: Record, start: int, stop: int) -> Vec:
    """The factors are matching tuples of radial and of angular matrices."""
    radials, angulars = factors
    return row_products(radials, tile.radial, angulars, tile.angular, start, stop)
