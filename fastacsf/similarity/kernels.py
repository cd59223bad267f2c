"""The structure kernels of De, Bartók, Csányi and Ceriotti (2016), and the plain sum."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..data.rows import Rows
from ..errors import ConvergenceError, InputError, checked, float_dtype
from .comparison import Comparison
from .metrics import Metric, MetricFunction, Polynomial, metric_from
from .patches import WIDEST, Extents, Given, Problem, match_all
from .prepared import by_atom
from .solvers import Solver, Uniform
from .solvers.sinkhorn import Entropic
from .solvers.transport import MAX_ATOMS, Exact
from .sources import Collection
from .species import SpeciesTable, checked_table


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, int | np.integer | np.bool_) or value not in (0, 1):
        raise InputError(f"{name} must be True or False, not {value!r}")
    return bool(value)


@dataclass(frozen=True)
class Kernel:
    """Compares structures through the local similarities of their rows.

    Parameters
    ----------
    metric
        "cosine", "linear", "rbf" (or "gaussian"), "laplacian" or "polynomial"; a `Metric`; or a
        function of two matrices or of two rows.
    gamma, degree, coef0
        The parameters of a named metric, as in scikit-learn. By default 1/F, 3 and 1. One that the
        metric does not have is refused.
    normalize
        Divide by √(K(A,A) K(B,B)).
    match_species
        True gives atoms of unlike elements zero similarity. A table such as `{("O", "S"): 0.8}`
        does so too, except that it multiplies the similarity of the listed pairs by their values.
    dtype
        Of the products and of the matrix: float64 or float32.
    """

    _: KW_ONLY
    metric: str | Metric | MetricFunction = "cosine"
    gamma: float | None = None
    degree: float | None = None
    coef0: float | None = None
    normalize: bool = True
    match_species: bool | SpeciesTable = field(default=False, hash=False)
    dtype: DTypeLike = "float64"

    summed: ClassVar[bool] = False

    def __post_init__(self) -> None:
        metric = self.local_metric
        for name in ("gamma", "degree", "coef0"):
            if getattr(self, name) is not None:
                vars(self)[name] = getattr(metric, name)
        vars(self)["dtype"] = float_dtype(self.dtype)
        vars(self)["normalize"] = _flag("normalize", self.normalize)
        matching = self.match_species
        vars(self)["match_species"] = (
            checked_table(matching)
            if isinstance(matching, Mapping)
            else _flag("match_species, unless it is a table,", matching)
        )

    @property
    def local_metric(self) -> Metric | MetricFunction:
        """The metric with its parameters."""
        parameters = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        return metric_from(self.metric, parameters)

    @property
    def solver(self) -> Solver:
        return Uniform()

    @property
    def settings(self) -> dict[str, object]:
        """As they are stored with a matrix, in JSON."""
        settings = {"kind": type(self).__name__, **vars(self), "dtype": np.dtype(self.dtype).name}
        settings["metric"] = getattr(self.metric, "__name__", str(self.metric))
        for name in ("degree", "coef0"):
            settings[name] = getattr(self.local_metric, name, getattr(Polynomial, name))
        if isinstance(self.match_species, Mapping):
            settings["match_species"] = {f"{a}-{b}": v for (a, b), v in self.match_species.items()}
        return settings

    def __call__(
        self, X: Collection, Y: Collection | None = None, threads: int | None = None
    ) -> np.ndarray:
        """The matrix of X against Y, or against itself.

        Parameters
        ----------
        X, Y
            Dense, sparse, stored or lazy rows, `Environments`, or a list of (atoms, F) arrays. A
            vector in that list, or a row of a plain matrix, counts as a structure with one row.
        threads
            By default, all that the job is allowed.
        """
        return Comparison(self, X, Y, threads).matrix()

    def local_similarities(self, A: Rows | ArrayLike, B: Rows | ArrayLike) -> np.ndarray:
        """The matrix C of two structures, each an (atoms, F) array or a collection of one."""
        X, Y = (one if isinstance(one, Rows) else [one] for one in (A, B))
        if len(X) != 1 or len(Y) != 1:
            raise InputError("give two single structures, such as features[0] or features[0:1]")
        sides, only = Comparison(self, X, Y, None).sides, np.zeros(1, int)
        loaded = [side.load(only) for side in sides]
        for side, rows in zip(sides, loaded, strict=True):
            side.prepare(only, rows)  # checks them
        left, right = (by_atom(sides[0].setup, rows) for rows in loaded)
        matrix = left.local(right).astype(self.dtype)
        if not np.isfinite(matrix).all():
            raise InputError("the metric is not finite for these structures")
        return matrix

    def match(self, similarities: ArrayLike) -> tuple[float, np.ndarray]:
        """The value, before normalising, and the coupling P for a matrix of local similarities."""
        matrix = checked("similarities", similarities, ndim=2)
        if matrix.ndim != 2 or max(matrix.shape) > MAX_ATOMS:
            raise InputError(
                f"similarities must be a matrix of at most {MAX_ATOMS} rows and columns"
            )
        if matrix.shape[1] > WIDEST * len(matrix):
            value, transposed = self.match(matrix.T)
            return value, transposed.T
        left, right = (Extents.of(np.array([0, length])) for length in matrix.shape)
        values, scratch = match_all(Problem(Given.of(matrix), self.solver, left, right), False, 1)
        if not np.isfinite(values[0, 0]):
            raise ConvergenceError("REMatch did not converge for this pair")
        solver = self.solver if scratch.vectors.any() else Uniform()  # was none needed?
        coupling = solver.coupling(scratch.last_pair(*matrix.shape))
        return float(values[0, 0]) * (matrix.size if self.summed else 1), coupling

    def coupling(self, A: Rows | ArrayLike, B: Rows | ArrayLike) -> np.ndarray:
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
    def solver(self) -> Solver:
        return Exact()


@dataclass(frozen=True)
class REMatchKernel(Kernel):
    """The coupling regularised by entropy: best match at `alpha` = 0, the average at infinity.

    A pair that is not within `tolerance` after `max_iterations` raises a `ConvergenceError`. The
    other parameters are those of `Kernel`.
    """

    alpha: float = 0.1
    _: KW_ONLY
    tolerance: float = 1e-6
    max_iterations: int = 20_000

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.alpha != math.inf:
            vars(self)["alpha"] = float(checked("alpha", self.alpha, "zero or positive", ndim=0))
        vars(self)["tolerance"] = float(checked("tolerance", self.tolerance, "positive", ndim=0))
        iterations = checked("max_iterations", self.max_iterations, "positive", ndim=0)
        if iterations % 1:
            raise InputError(f"max_iterations must be a whole number, not {self.max_iterations}")
        vars(self)["max_iterations"] = int(iterations)

    @property
    def solver(self) -> Solver:
        if self.alpha in (0, math.inf):
            return Uniform() if self.alpha else Exact()
        return Entropic(self.alpha, self.tolerance, self.max_iterations)
