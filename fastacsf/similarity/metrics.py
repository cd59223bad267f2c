"""The local similarity of two rows, as `finish(Σ term(x_k, y_k), |x|², |y|²)`."""

from typing import Any, NamedTuple

from ..simd.maths import exp, log, maximum, where, whole_power

METRICS = ("cosine", "linear", "rbf", "gaussian", "laplacian", "polynomial")


class Product(NamedTuple):
    def __call__(self, x: Any, y: Any) -> Any:
        return x * y


class SquaredGap(NamedTuple):
    def __call__(self, x: Any, y: Any) -> Any:
        return (x - y) ** 2


class AbsoluteGap(NamedTuple):
    def __call__(self, x: Any, y: Any) -> Any:
        return abs(x - y)


class Plain(NamedTuple):
    def __call__(self, total: Any, _: Any, __: Any) -> Any:
        return total


class Decay(NamedTuple):
    gamma: float

    def __call__(self, total: Any, _: Any, __: Any) -> Any:
        return exp(-self.gamma * total)


class DecayFromProduct(NamedTuple):
    gamma: float

    def __call__(self, product: Any, x_squared: Any, y_squared: Any) -> Any:
        return exp(-self.gamma * maximum(x_squared + y_squared - 2 * product, 0))


class WholePower(NamedTuple):
    gamma: float
    coef0: float
    degree: float

    def __call__(self, product: Any, _: Any, __: Any) -> Any:
        return whole_power(self.gamma * product + self.coef0, self.degree)


class RealPower(NamedTuple):
    gamma: float
    coef0: float
    degree: float

    def __call__(self, product: Any, _: Any, __: Any) -> Any:
        base = self.gamma * product + self.coef0
        return where(
            base > 0, exp(self.degree * log(base)), where(base < 0, base.like(float("nan")), 0)
        )


class Metric(NamedTuple):
    term: Any
    finish: Any
    either_column: bool  # whether a column counts where only one of the rows is non-zero


def metric_of(name: str, gamma: float, coef0: float, degree: float, cancels: bool) -> Metric:
    """`cancels` says that |x|² + |y|² − 2xy would lose too many digits on these rows."""
    if name in ("cosine", "linear"):
        return Metric(Product(), Plain(), False)
    if name == "polynomial":
        return Metric(
            Product(), (WholePower if degree % 1 == 0 else RealPower)(gamma, coef0, degree), False
        )
    if name == "laplacian" or cancels:
        return Metric(AbsoluteGap() if name == "laplacian" else SquaredGap(), Decay(gamma), True)
    return Metric(Product(), DecayFromProduct(gamma), False)
