"""A descriptor's distinct factors as curves, from the same formulas that the loops run."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .contracts import radial_arguments
from .formulas import Triangle
from .layout import Layout


class Curves(NamedTuple):
    """One row for each distinct factor."""

    two_body: np.ndarray  # by distance
    three_body: np.ndarray  # by the arm length of an equilateral triangle
    angular: np.ndarray  # by angle


def curves(layout: Layout, distances: np.ndarray, angles: np.ndarray) -> Curves:
    two_body, three_body, angular = {}, {}, {}
    equilateral = Triangle(distances, distances, 0.25, 0.75, 1.0)
    halves = np.sin(angles / 2) ** 2, np.cos(angles / 2) ** 2
    for placement in layout.placements:
        for f in placement.functions:
            key = repr((f.envelope, f.radial))
            if f.angular is None:
                two_body[key] = f.envelope(distances) * f.radial(
                    *radial_arguments(f.envelope, distances)
                )
            else:
                three_body[key] = f.envelope(equilateral) * f.radial(equilateral)
                angular[repr((f.angular, f.cos_scale))] = f.angular(
                    Triangle(angles, angles, *halves, f.cos_scale)
                )

    def table(found: Mapping[str, np.ndarray], grid: np.ndarray) -> np.ndarray:
        return np.reshape(list(found.values()), (-1, len(grid)))

    return Curves(table(two_body, distances), table(three_body, distances), table(angular, angles))
