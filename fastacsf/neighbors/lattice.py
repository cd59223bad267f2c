"""Small-vector algebra, and the choice of a good basis for a periodic cell."""

import math
from typing import TypeAlias

import numpy as np

from ..runtime.jit import jit

Point: TypeAlias = tuple[float, float, float]


@jit
def row(matrix: np.ndarray, index: int) -> Point:
    return matrix[index, 0], matrix[index, 1], matrix[index, 2]


@jit
def set_row(matrix: np.ndarray, index: int, point: Point) -> None:
    matrix[index, 0], matrix[index, 1], matrix[index, 2] = point


@jit
def dot(u: Point, v: Point) -> float:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@jit
def cross(u: Point, v: Point) -> Point:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@jit
def plus(u: Point, factor: float, v: Point) -> Point:
    """u + factor × v"""
    return u[0] + factor * v[0], u[1] + factor * v[1], u[2] + factor * v[2]


@jit
def scaled(factor: float, v: Point) -> Point:
    return factor * v[0], factor * v[1], factor * v[2]


@jit
def _shortened(vector: Point, u: Point, v: Point) -> Point:
    """`vector` less a nearby point of the plane lattice of u and v. Either may be zero."""
    normal = cross(u, v)
    if dot(normal, normal) > 0:
        steps = np.rint(dot(cross(u, vector), normal) / dot(normal, normal))
        vector = plus(vector, -steps, v)
    elif dot(v, v) > 0:
        u = v
    if dot(u, u) > 0:
        vector = plus(vector, -np.rint(dot(vector, u) / dot(u, u)), u)
    return vector


@jit
def reduce_basis(lattice: np.ndarray) -> None:
    """Make the vectors short and nearly orthogonal, in place. Zero rows are open axes.

    The lattice stays the same, but a badly skewed cell then needs no more images than a plain one.
    """
    changed = True
    while changed:
        changed = False
        for trial in range(12):
            axis, turn = trial % 3, 1 + trial // 3 % 2
            vector, u = row(lattice, axis), row(lattice, (axis + turn) % 3)
            v = scaled(float(trial // 6), row(lattice, (axis + 2 * turn) % 3))
            shorter = _shortened(vector, u, v)
            if dot(shorter, shorter) < 0.999 * dot(vector, vector):
                set_row(lattice, axis, shorter)
                changed = True


@jit
def complete_basis(basis: np.ndarray) -> None:
    """Replace each zero row by a unit vector at right angles to the others, in place."""
    for axis in range(3):
        if dot(row(basis, axis), row(basis, axis)) > 0:
            continue
        u, v = row(basis, (axis + 1) % 3), row(basis, (axis + 2) % 3)
        best = cross(u, v)
        if dot(best, best) == 0:
            other = plus(u, 1.0, v)
            if dot(other, other) == 0:
                other = (0.0, 0.0, 1.0)
            best = cross(
                other, (1.0, 0.0, 0.0) if abs(other[0]) < abs(other[1]) else (0.0, 1.0, 0.0)
            )
        set_row(basis, axis, scaled(1 / math.sqrt(dot(best, best)), best))
