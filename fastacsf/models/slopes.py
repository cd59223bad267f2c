"""The loops that turn a sparse Jacobian into the slopes of every basis function.

With ∂k/∂x = gain · (z − decay · x), the slope along a line J of the Jacobian is
gain · (J·z − decay · J·x). Lines come in threes, which share their columns.
"""

from typing import NamedTuple

import numpy as np

from ..data.blocks import BlockArrays, BlockMatrix
from ..runtime.jit import entry, jit
from ..runtime.scratch import aligned_zeros
from ..simd.memory import add_to, broadcast, load
from ..simd.vectors import Vec, traced, width_of

_LANES = width_of(np.float64)
TILE = 4 * _LANES


class Lines(NamedTuple):
    """Each three lines of a matrix of derivatives: where they lie, and where their slopes go."""

    entries: np.ndarray  # the row of that matrix
    first: np.ndarray  # the first of the three lines within it
    centers: np.ndarray  # the atom whose kernel values they change
    targets: np.ndarray  # the first of three equations


class _Packed(NamedTuple):
    """The columns of `Lines` that matter, as `cuts` divides them."""

    cuts: np.ndarray
    places: np.ndarray  # in a tile of the basis
    values: np.ndarray  # (columns, 3)
    along: np.ndarray  # (lines, 3): J·x


def tiled(points: np.ndarray) -> np.ndarray:
    """(atoms, columns) as (tiles, columns × TILE), padded with zeros."""
    count, width = points.shape
    padded = np.pad(points, ((0, -count % TILE), (0, 0)))
    tiles = aligned_zeros((len(padded) // TILE, width, TILE), np.dtype(np.float64))
    tiles[:] = padded.reshape(len(tiles), TILE, width).transpose(0, 2, 1)
    return tiles.reshape(len(tiles), width * TILE)


@entry
def _pack(
    matrix: BlockArrays, lines: Lines, rows: np.ndarray, place_of: np.ndarray, out: _Packed
) -> None:
    used = 0
    for line in range(len(lines.entries)):
        held = lines.entries[line]
        blocks = matrix.blocks[matrix.block_offsets[held] : matrix.block_offsets[held + 1]]
        width = 0
        for block in blocks:
            width += matrix.edges[block + 1] - matrix.edges[block]
        at = matrix.value_offsets[held] + lines.first[line] * width
        row = rows[lines.centers[line]]
        along_x = along_y = along_z = 0.0
        for block in blocks:
            for column in range(matrix.edges[block], matrix.edges[block + 1]):
                x, y, z = (
                    matrix.values[at],
                    matrix.values[at + width],
                    matrix.values[at + 2 * width],
                )
                at += 1
                along_x += x * row[column]
                along_y += y * row[column]
                along_z += z * row[column]
                if place_of[column] >= 0 and (x != 0 or y != 0 or z != 0):
                    out.places[used] = place_of[column] * TILE
                    out.values[used, 0], out.values[used, 1], out.values[used, 2] = x, y, z
                    used += 1
        out.cuts[line + 1] = used
        out.along[line, 0], out.along[line, 1], out.along[line, 2] = along_x, along_y, along_z


@jit
def _load_tile(values: np.ndarray, at: int) -> tuple[Vec, ...]:
    return (
        load(values, at),
        load(values, at + _LANES),
        load(values, at + 2 * _LANES),
        load(values, at + 3 * _LANES),
    )


@jit
def _filled(like: np.ndarray, number: float) -> tuple[Vec, ...]:
    vector = broadcast(like, number)
    return vector, vector, vector, vector


@traced
def _plus_product(sums: tuple[Vec, ...], factor: Vec, tile: tuple[Vec, ...]) -> tuple[Vec, ...]:
    return tuple(total + factor * vector for total, vector in zip(sums, tile, strict=True))


@jit
def _add_tile(out: np.ndarray, at: int, gains: tuple[Vec, ...], sums: tuple[Vec, ...]) -> None:
    for vector in range(4):
        add_to(out, at + vector * _LANES, gains[vector] * sums[vector])


@entry
def _add_slopes(
    lines: Lines, packed: _Packed, tiles: np.ndarray, gains: np.ndarray, out: np.ndarray, start: int
) -> None:
    for index in range(len(tiles)):
        tile = tiles[index]
        for line in range(len(lines.entries)):
            gain = _load_tile(gains[lines.centers[line]], index * TILE)
            x = _filled(tile, -packed.along[line, 0])
            y = _filled(tile, -packed.along[line, 1])
            z = _filled(tile, -packed.along[line, 2])
            for held in range(np.uint64(packed.cuts[line]), np.uint64(packed.cuts[line + 1])):
                points = _load_tile(tile, packed.places[held])
                x = _plus_product(x, packed.values[held, 0], points)
                y = _plus_product(y, packed.values[held, 1], points)
                z = _plus_product(z, packed.values[held, 2], points)
            target, at = lines.targets[line], start + index * TILE
            _add_tile(out[target], at, gain, x)
            _add_tile(out[target + 1], at, gain, y)
            _add_tile(out[target + 2], at, gain, z)


def add_slopes(
    matrix: BlockMatrix,
    lines: Lines,
    decayed: np.ndarray,
    columns: np.ndarray,
    tiles: np.ndarray,
    gains: np.ndarray,
    out: np.ndarray,
    start: int,
) -> None:
    """Add to `out`, from the column `start` on. It needs a tile of spare columns, which get zeros.

    `decayed` is decay · x for each centre, and `tiles` holds the basis in its `columns`.
    """
    place_of = np.full(decayed.shape[1], -1)
    place_of[columns] = np.arange(len(columns))
    most = np.diff(matrix.value_offsets)[lines.entries].sum() // np.prod(matrix.inner)
    count = len(lines.entries)
    packed = _Packed(
        np.zeros(count + 1, np.int64),
        np.empty(most, np.int64),
        np.empty((most, 3)),
        np.empty((count, 3)),
    )
    _pack(matrix.arrays, lines, decayed, place_of, packed)
    padded = np.zeros((len(gains), len(tiles) * TILE))
    padded[:, : gains.shape[1]] = gains
    _add_slopes(lines, packed, tiles, padded, out, start)
