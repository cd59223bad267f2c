"""The structure kernels of De, Bartók, Csányi and Ceriotti (2016), and the plain sum."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np

from ..data.features import Features
from ..errors import ConvergenceError, InputError, check_choice, checked, float_dtype
from .blocks import CallableBlock, MeanBlock, PackedBlock
from .comparison import Comparison
from .metrics import METRICS
from .solvers.sinkhorn import Entropic
from .solvers.transport import MAX_ATOMS, Exact
from .tiles import WIDEST, Given, Uniform, match


@dataclass(frozen=True)
class Kernel:
    """Compares structures through the local similarities of their rows.

    `metric` is "cosine", "linear", "rbf" (or "gaussian"), "laplacian", "polynomial", or a function
    of two matrices or of two rows. `gamma` (by default 1/F), `degree` and `coef0` are as in
    scikit-learn. `match_species` gives atoms of unlike elements zero similarity.
    """

    _: KW_ONLY
    metric: str | Callable[..., Any] = "cosine"
    gamma: float | None = None
    degree: float = 3.0
    coef0: float = 1.0
    normalize: bool = True
    match_species: bool = False
    dtype: Any = "float64"

    summed: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if not callable(self.metric):
            check_choice("metric", self.metric, METRICS)
        rules = {"degree": "positive", "coef0": "finite"}
        if self.gamma is not None:
            rules["gamma"] = "positive"
        for name, rule in rules.items():
            vars(self)[name] = float(checked(name, getattr(self, name), rule, ndim=0))
        vars(self)["dtype"] = float_dtype(self.dtype)

    @property
    def solver(self) -> Any:
        return Uniform()

    @property
    def block_type(self) -> type:
        if callable(self.metric):
            return CallableBlock
        by_means = isinstance(self.solver, Uniform) and self.metric in ("cosine", "linear")
        return MeanBlock if by_means else PackedBlock

    def __call__(self, X: Any, Y: Any = None, threads: int | None = None) -> np.ndarray:
        """The matrix of X against Y, or against itself.

        Each is `Features`, an open dataset, or a list of (atoms, F) arrays. A vector in that list,
        or a row of a plain matrix, counts as a structure with one row.
        """
        return Comparison(self, X, Y, threads).matrix()

    def local_similarities(self, A: Any, B: Any) -> np.ndarray:
        """The matrix C of two structures, each an (atoms, F) array or `Features` of length one."""
        X, Y = (one if isinstance(one, Features) else [one] for one in (A, B))
        if len(X) != 1 or len(Y) != 1:
            raise InputError("give two single structures, such as features[0] or features[0:1]")
        rows = (side.rows[0:1] for side in Comparison(self, X, Y, None).sides)
        atoms = [Features(r.values, np.arange(len(r.values) + 1), r.numbers) for r in rows]
        plain = Kernel(**{field.name: getattr(self, field.name) for field in fields(Kernel)})
        return replace(plain, normalize=False)(atoms[0], atoms[1])

    def match(self, similarities: Any) -> tuple[float, np.ndarray]:
        """The value, before normalising, and the coupling P for a matrix of local similarities."""
        matrix = checked("similarities", similarities, ndim=2)
        if matrix.ndim != 2 or max(matrix.shape) > MAX_ATOMS:
            raise InputError(
                f"similarities must be a matrix of at most {MAX_ATOMS} rows and columns"
            )
        if matrix.shape[1] > WIDEST * len(matrix):
            value, transposed = self.match(matrix.T)
            return value, transposed.T
        left, right = (np.array([0, length]) for length in matrix.shape)
        values, scratch = match(Given.of(matrix), self.solver, left, right, "all", 1)
        if not np.isfinite(values[0, 0]):
            raise ConvergenceError("REMatch did not converge for this pair")
        coupling = np.full(matrix.shape, 1 / matrix.size)
        if scratch.vectors.any():  # a solver was needed
            coupling = self.solver.coupling(scratch.last_pair(*matrix.shape))
        return float(values[0, 0]) * (matrix.size if self.summed else 1), coupling

    def coupling(self, A: Any, B: Any) -> np.ndarray:
        """P: how much of each atom of A was matched to each atom of B."""
        return self.match(self.local_similarities(A, B))[1]


@dataclass(frozen=True)
class AverageKernel(Kernel):
    """The mean of the local similarities."""


@dataclass(frozen=True)
class SumKernel(Kernel):
    """The sum of the local similarities. With `match_species`, this is QML's local kernel."""

    _: KW_ONLY
    normalize: bool = False

    summed = True


@dataclass(frozen=True)
class BestMatchKernel(Kernel):
    """The best coupling of the atoms: exact optimal transport, for any two sizes."""

    @property
    def solver(self) -> Any:
        return Exact()


@dataclass(frozen=True)
class REMatchKernel(Kernel):
    """The coupling regularised by entropy: best match at `alpha` = 0, the average at infinity.

    A pair that is not within `tolerance` after `max_iterations` raises a `ConvergenceError`.
    """

    alpha: float = 0.1
    _: KW_ONLY
    tolerance: float = 1e-6
    max_iterations: int = 20_000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha != math.inf:
            vars(self)["alpha"] = float(checked("alpha", self.alpha, "zero or positive", ndim=0))
        checked("tolerance", self.tolerance, "positive", ndim=0)
        checked("max_iterations", self.max_iterations, "positive", ndim=0)

    @property
    def solver(self) -> Any:
        if self.alpha in (0, math.inf):
            return Uniform() if self.alpha else Exact()
        return Entropic(self.alpha, float(self.tolerance), int(self.max_iterations))
