"""The similarities between two rows. To add one, write a `Metric` here and name it in `METRICS`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import ClassVar, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, check_choice, checked
from . import formulas
from .formulas import Formula

MetricFunction: TypeAlias = Callable[[np.ndarray, np.ndarray], ArrayLike]
"""Of two matrices, giving a matrix, or of two rows, giving a number."""

_TOLERATED_ROUNDING = 1e-10  # in the exponent of a Gaussian


@runtime_checkable
class Metric(Protocol):
    """A similarity that runs as compiled code. Its dataclass fields are its parameters."""

    @property
    def linear(self) -> bool:
        """Whether it is the plain product, so that its average is the product of mean rows."""

    @property
    def unit_rows(self) -> bool:
        """Whether rows are first scaled to length 1."""

    @property
    def definite(self) -> bool:
        """Whether it is positive semi-definite. Only then may a search rule pairs out."""

    def formula(self, n_features: int, rounding: float) -> Formula:
        """For rows of this width, whose |x|² are known to within `rounding`."""


@dataclass(frozen=True)
class Linear:
    """x·y"""

    linear: ClassVar[bool] = True
    unit_rows: ClassVar[bool] = False
    definite: ClassVar[bool] = True

    def formula(self, n_features: int, rounding: float) -> Formula:
        return Formula(formulas.Product(), formulas.Plain(float(self.unit_rows)), False)


@dataclass(frozen=True)
class Cosine(Linear):
    """x·y/(|x| |y|). All-zero rows are identical to each other, and unlike any other."""

    unit_rows = True


@dataclass(frozen=True)
class _Scaled:
    gamma: float | None = None

    linear: ClassVar[bool] = False
    unit_rows: ClassVar[bool] = False

    def __post_init__(self) -> None:
        if self.gamma is not None:
            vars(self)["gamma"] = float(checked("gamma", self.gamma, "positive", ndim=0))

    @property
    def definite(self) -> bool:
        return True

    def scale(self, n_features: int) -> float:
        return 1 / n_features if self.gamma is None else self.gamma


@dataclass(frozen=True)
class Gaussian(_Scaled):
    """exp(−γ |x − y|²), where `gamma` is 1/F by default."""

    def formula(self, n_features: int, rounding: float) -> Formula:
        gamma = self.scale(n_features)
        if gamma * rounding > _TOLERATED_ROUNDING:  # |x|² + |y|² − 2 x·y would cancel
            return Formula(formulas.SquaredGap(), formulas.Decay(gamma), True)
        return Formula(formulas.Product(), formulas.DecayFromProduct(gamma), False)


@dataclass(frozen=True)
class Laplacian(_Scaled):
    """exp(−γ Σ|x − y|), where `gamma` is 1/F by default."""

    def formula(self, n_features: int, rounding: float) -> Formula:
        return Formula(formulas.AbsoluteGap(), formulas.Decay(self.scale(n_features)), True)


@dataclass(frozen=True)
class Polynomial(_Scaled):
    """(γ x·y + `coef0`)^`degree`, where `gamma` is 1/F by default."""

    degree: float = 3.0
    coef0: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["degree"] = float(checked("degree", self.degree, "positive", ndim=0))
        vars(self)["coef0"] = float(checked("coef0", self.coef0, ndim=0))

    @property
    def definite(self) -> bool:
        return self.degree.is_integer() and self.coef0 >= 0

    def formula(self, n_features: int, rounding: float) -> Formula:
        power = formulas.WholePower if self.degree.is_integer() else formulas.RealPower
        finish = power(self.scale(n_features), self.coef0, self.degree)
        return Formula(formulas.Product(), finish, False)


METRICS: dict[str, type[Metric]] = {
    "cosine": Cosine,
    "linear": Linear,
    "rbf": Gaussian,
    "gaussian": Gaussian,
    "laplacian": Laplacian,
    "polynomial": Polynomial,
}


def parameters_of(name: str) -> list[str]:
    """The keywords that the metric of this name takes."""
    check_choice("metric", name, METRICS)
    return [field.name for field in fields(METRICS[name])]  # type: ignore[arg-type]


def metric_from(
    given: str | Metric | MetricFunction, parameters: Mapping[str, float | None]
) -> Metric | MetricFunction:
    """The metric that a kernel's keywords describe. A parameter of None was not given."""
    stated = {name: value for name, value in parameters.items() if value is not None}
    if isinstance(given, Metric) or (callable(given) and not isinstance(given, type)):
        if stated:
            raise InputError(f"{', '.join(stated)} can go only with a metric that is given by name")
        return given
    name = str(given)
    if unused := [each for each in stated if each not in parameters_of(name)]:
        raise InputError(f"{', '.join(unused)} has no meaning for the {name} metric")
    check_choice("metric", name, METRICS)
    return METRICS[name](**stated)
