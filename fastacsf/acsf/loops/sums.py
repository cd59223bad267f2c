"""What all kernels share in turning a centre's functions into sums, and adding those to a row."""

from typing import Any

import numpy as np

from ...runtime.jit import Record, jit
from ...simd.maths import where
from ...simd.memory import add_to, all_lanes, load_like, zeros_for
from ...simd.products import row_products
from ...simd.vectors import Vec, lane_numbers
from ..plan.tables import ANY_CENTER, Stage


@jit
def applies(group: Record, walker: Record) -> bool:
    return group.center == ANY_CENTER or group.center == walker.species


@jit
def pair_block(stage: Stage, group: int, neighbors: Record, run: int) -> Record:
    return stage.blocks[group * stage.n_species + neighbors.run_species[run]]


@jit
def pair_tile(stage: Stage, tile: int, neighbors: Record) -> tuple[Any, Vec]:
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
def add_to_tile(row: np.ndarray, block: Record, tile: Record, sums: Vec) -> None:
    """Add the lanes of `sums` to the tile's columns of a row."""
    sums, first = sums * block.scale, block.column + tile.columns[0]
    if is_whole(tile):
        add_to(row, first, sums)
    elif tile.in_order and first + len(tile.lanes) <= len(row):
        add_to(row, first, where(lane_numbers(sums) < tile.count, sums, 0))
    else:
        lanes = all_lanes(sums)
        for i in range(tile.count):
            row[block.column + tile.columns[i]] += lanes[tile.lanes[i]]


def piece_adder(products: Any) -> Any:
    """Compile the loop that adds a piece's `products(factors, tile, start, stop)` to a row."""

    @jit
    def add_piece(stage: Stage, triples: Record, piece: int, factors: Any, row: np.ndarray) -> None:
        block = stage.blocks[triples.piece_block[piece]]
        start, stop = triples.piece_start[piece], triples.piece_start[piece + 1]
        for index in range(block.first_tile, block.last_tile):
            tile = stage.tiles[index]
            add_to_tile(row, block, tile, products(factors, tile, start, stop))

    return add_piece


@piece_adder
@jit
def add_products(factors: Any, tile: Record, start: int, stop: int) -> Vec:
    """The factors are matching tuples of radial and of angular matrices."""
    return row_products(factors[0], tile.radial, factors[1], tile.angular, start, stop)
