"""What all the batches of one comparison share, and what each kind of prepared batch must do."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol, Self

import numpy as np

from ..data.blocks import BlockMatrix
from .metrics import Metric, MetricFunction
from .solvers import Solver, Uniform
from .species import Species


@dataclass(frozen=True)
class Setup:
    """A kernel, as it applies to the collections at hand."""

    metric: Metric | MetricFunction
    solver: Solver
    species: Species
    dtype: np.dtype
    normalize: bool
    summed: bool
    threads: int

    @property
    def uniform(self) -> bool:
        return isinstance(self.solver, Uniform)

    @property
    def by_means(self) -> bool:
        """Whether the kernel is the product of the mean rows."""
        return self.uniform and not callable(self.metric) and self.metric.linear

    @property
    def definite(self) -> bool:
        """Whether local similarities are products in some space, so that bounds hold."""
        return not callable(self.metric) and self.metric.definite and self.species.definite


class Loaded(NamedTuple):
    """The rows of a batch, as they came."""

    matrix: BlockMatrix
    offsets: np.ndarray
    kinds: np.ndarray  # per row, an index into `Setup.species`


class Prepared(Protocol):
    """A batch in the form that its metric needs. Values are means, and not yet normalised."""

    @property
    def nbytes(self) -> int: ...

    def __getitem__(self, span: slice) -> Self: ...

    def against(self, other: Self, upper: bool) -> np.ndarray:
        """The matrix. If `upper`, what lies below the diagonal may be left out."""

    def pairs(self, other: Self, i: np.ndarray, j: np.ndarray) -> np.ndarray:
        """The entries (i, j) of that matrix."""
