"""From one pair's local similarities to its coupling.

To add a solver, write a `Solver` and its step `(solver, pair) -> Σ P C`, and list both in `solve`.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ...runtime.jit import by_class, jit
from .pair import Pair
from .sinkhorn import Entropic, solve_entropic
from .transport import Exact, solve_exact


class Solver(Protocol):
    """A named tuple of settings. Its coupling P ≥ 0 has row sums 1/n and column sums 1/m."""

    @property
    def tolerance(self) -> float:
        """How far a value may be from the true one, apart from rounding."""

    @property
    def weight_dtype(self) -> type:
        """Of the scratch array `Pair.weights`."""

    def coupling(self, pair: Pair) -> np.ndarray:
        """P, from what the step left in the pair's scratch arrays."""


class Uniform(NamedTuple):
    """The coupling of the average kernel."""

    @property
    def tolerance(self) -> float:
        return 0.0

    @property
    def weight_dtype(self) -> type:
        return np.float32  # there are none

    def coupling(self, pair: Pair) -> np.ndarray:
        return np.full((pair.n, pair.m), 1 / (pair.n * pair.m))


@jit
def _solve_uniform(_: Uniform, pair: Pair) -> float:
    return pair.mean


solve = by_class({Uniform: _solve_uniform, Entropic: solve_entropic, Exact: solve_exact})
