"""The families of symmetry functions. Each turns its parameters into a list of formulas.

Lengths are in ångström and angles in radians. docs/maths.md gives every definition.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from ...errors import InputError, check_choice
from . import formulas as f
from .base import Numbers, Term
from .contracts import Formula, Function
from .cutoffs import SHAPES

_LARGEST_MULTIPLIED_ZETA = 16  # beyond it, repeated squaring loses too many float32 digits


def _can_multiply(zetas: Sequence[float]) -> bool:
    return all(zeta.is_integer() and zeta <= _LARGEST_MULTIPLIED_ZETA for zeta in zetas)


def _negligible_base(zeta: float) -> float:
    return 0.0 if zeta <= 2 else 2 ** (-64 / zeta)


@lru_cache
def _cosine_power(angle: float, zeta: float, zetas: tuple[float, ...]) -> Formula:
    """The cheapest formula that suits all `zetas`, so that they can share one pass."""
    direction = round(math.cos(angle), 15), round(math.sin(angle), 15)
    if _can_multiply(zetas):
        return f.WholeCosinePower(*direction, zeta, _negligible_base(zeta))
    power = f.CosinePower(*direction, zeta)
    return f.SteepCosinePower.of(power) if min(zetas) >= 8 else power


def _gaussian_steepness(eta: Sequence[float], shifts: Sequence[float], cutoff: float) -> float:
    return math.sqrt(max(eta)) * min(max(map(abs, shifts)), cutoff)


@dataclass(frozen=True)
class Radial(Term):
    """exp(−η (r − Rs)²) fc(r): the Smith two-body term, Behler's G2, and G1 with η = 0.

    `eta` and `shifts` are parallel lists, or one number for all.
    """

    eta: Numbers = 0.0
    shifts: Numbers = 0.0
    n_neighbors = 1

    def check(self) -> None:
        self._numbers("eta", "zero or positive")
        self._numbers("shifts")

    def functions(self) -> list[Function]:
        return [
            Function(f"eta={eta:g} Rs={shift:g}", self.fc, f.Gaussian.of(eta, shift))
            for eta, shift in self._zip("eta", "shifts")
        ]

    def steepness(self) -> float:
        return _gaussian_steepness(self.eta, self.shifts, self.cutoff)


@dataclass(frozen=True)
class CosineRadial(Term):
    """cos(κr) fc(r): Behler's G3."""

    kappa: Numbers
    n_neighbors = 1

    def check(self) -> None:
        self._numbers("kappa")

    def functions(self) -> list[Function]:
        return [Function(f"kappa={kappa:g}", self.fc, f.Wave(kappa)) for kappa in self.kappa]

    def steepness(self) -> float:
        # The terms cancel in the sum but their errors do not, so no κ is safe in float32.
        return math.inf


@dataclass(frozen=True)
class LogNormalRadial(Term):
    """The two-body term of FCHL19."""

    eta: float
    shifts: Numbers
    decay: float
    n_neighbors = 1

    def check(self) -> None:
        self._number("eta", "positive")
        self._numbers("shifts", "positive")
        self._number("decay", "zero or positive")

    def functions(self) -> list[Function]:
        return [
            Function(
                f"Rs={shift:g}",
                f.LogNormalEnvelope(self.fc, self.eta, self.decay),
                f.LogNormal(math.log(shift)),
            )
            for shift in self.shifts
        ]

    def steepness(self) -> float:
        return self.cutoff**2 / self.eta * self.cutoff**-self.decay


@dataclass(frozen=True)
class SmithAngular(Term):
    """The Smith three-body term, on the grid of `shifts` × `angles`.

    The angle is taken as acos(`cos_scale` × cos θ). TorchANI uses 0.95.
    """

    eta: float
    shifts: Numbers
    angles: Numbers
    zeta: float
    cos_scale: float = 1.0
    n_neighbors = 2

    def check(self) -> None:
        self._number("eta", "zero or positive")
        self._numbers("shifts")
        self._numbers("angles")
        self._number("zeta", "positive")
        self._number("cos_scale", "positive")
        if self.cos_scale > 1:
            raise InputError(f"cos_scale must be at most 1, not {self.cos_scale:g}")
        if max(map(abs, self.angles)) > 2 * math.pi + 1e-6:
            raise InputError(f"angles are in radians, so at most 2π, not {list(self.angles)}")

    @property
    def n_functions(self) -> int:
        return len(self.shifts) * len(self.angles)

    def functions(self) -> list[Function]:
        return [
            Function(
                f"Rs={shift:g} theta={angle:g}",
                f.OfArms(self.fc),
                f.OfMeanArm(f.Gaussian.of(self.eta, shift)),
                _cosine_power(angle, self.zeta, (self.zeta,)),
                self.cos_scale,
            )
            for shift in self.shifts
            for angle in self.angles
        ]

    def steepness(self) -> float:
        radial = _gaussian_steepness([self.eta], self.shifts, self.cutoff)
        return max(radial, math.sqrt(self.zeta) if self.zeta >= 0.5 else math.inf)


@dataclass(frozen=True)
class BehlerAngular(Term):
    """Behler's G4, or with `wide` his G5, which ignores the distance between the neighbours.

    `eta`, `zeta`, `lambdas` and `shifts` are parallel lists, or one number for all.
    """

    eta: Numbers
    zeta: Numbers
    lambdas: Numbers
    shifts: Numbers = 0.0
    wide: bool = False
    n_neighbors = 2

    def check(self) -> None:
        self._numbers("eta", "zero or positive")
        self._numbers("zeta", "positive")
        self._numbers("lambdas")
        self._numbers("shifts")
        self._flag("wide")
        for zeta, lambda_ in self._zip("zeta", "lambdas"):
            if abs(lambda_) > 1 and not (zeta.is_integer() and zeta < 100):
                raise InputError(
                    f"lambda = {lambda_:g} is beyond ±1, so zeta must be whole and small"
                )

    def _radial(self, eta: float, shift: float) -> Formula:
        gaussian = f.Gaussian.of(eta, shift)
        if self.wide or any(self.shifts):
            return f.Gaussians(gaussian, float(not self.wide))
        return f.UnshiftedGaussians(gaussian.rate)

    def _angular(self, zeta: float, lambda_: float) -> tuple[Formula, float]:
        """The formula, and its scale for cos θ."""
        if abs(lambda_) > 1 or _can_multiply(self.zeta):
            return f.BehlerPower(lambda_ / 2, zeta, _negligible_base(zeta)), 1.0
        # 1 + λ cos θ = 1 + cos(θ′ − θs), with cos θ′ = |λ| cos θ and θs = 0 or π
        return _cosine_power(math.pi if lambda_ < 0 else 0.0, zeta, self.zeta), abs(lambda_)

    def functions(self) -> list[Function]:
        return [
            Function(
                f"{'G5' if self.wide else 'G4'} eta={eta:g} zeta={zeta:g} lambda={lambda_:g}"
                + (f" Rs={shift:g}" if shift else ""),
                f.OfArms.of(self.fc, closed=not self.wide),
                self._radial(eta, shift),
                *self._angular(zeta, lambda_),
            )
            for eta, zeta, lambda_, shift in self._zip("eta", "zeta", "lambdas", "shifts")
        ]

    def steepness(self) -> float:
        if max(map(abs, self.lambdas)) > 1 or min(self.zeta) < 0.5:
            return math.inf
        radial = 2 * _gaussian_steepness(self.eta, self.shifts, self.cutoff)
        return max(radial, math.sqrt(max(self.zeta)))

    @property
    def has_kinked_curvature(self) -> bool:
        return any(zeta < 2 and zeta != 1 for zeta in self.zeta)


@dataclass(frozen=True)
class FourierAngular(Term):
    """The three-body term of FCHL19: per shift, the cosine and sine of `orders` odd harmonics."""

    eta: float
    shifts: Numbers
    zeta: float
    decay: float
    orders: int = 1
    n_neighbors = 2

    def check(self) -> None:
        self._number("eta", "zero or positive")
        self._numbers("shifts")
        self._number("zeta", "zero or positive")
        self._number("decay", "zero or positive")
        if self.orders not in range(1, 101):
            raise InputError(f"orders must be a whole number from 1 to 100, not {self.orders!r}")
        self._set("orders", int(self.orders))

    @property
    def n_functions(self) -> int:
        return len(self.shifts) * 2 * self.orders

    def _harmonic(self, order: int, phase: float) -> Formula:
        amplitude = 2 * math.exp(-0.5 * (self.zeta * order) ** 2)
        if self.orders > 1:
            return f.Harmonic(order, phase, amplitude)
        return f.FirstHarmonic(0.0, amplitude) if phase else f.FirstHarmonic(amplitude, 0.0)

    def functions(self) -> list[Function]:
        return [
            Function(
                f"Rs={shift:g} {name}({order}theta)",
                f.OfArms(self.fc, f.AxilrodTeller(self.decay)),
                f.OfMeanArm(f.Gaussian.of(self.eta, shift)),
                self._harmonic(order, phase),
            )
            for shift in self.shifts
            for order in range(1, 2 * self.orders, 2)
            for name, phase in (("cos", 0.0), ("sin", math.pi / 2))
        ]

    def steepness(self) -> float:
        return max(_gaussian_steepness([self.eta], self.shifts, self.cutoff), 16 * self.orders)


@dataclass(frozen=True)
class CompactRadial(Term):
    """A bump that is non-zero from `start` to the cutoff: n2p2's type 20.

    The bump is its own cutoff function, with the given `shape` on either side of its peak.
    """

    start: float
    shape: str = "poly2"
    asymmetric: bool = False
    n_neighbors = 1

    def check(self) -> None:
        self._number("start")
        self._flag("asymmetric")
        check_choice("shape", self.shape, ["poly1", "poly2", "poly3", "poly4", "smooth", "cosine"])
        if self.start >= self.cutoff:
            raise InputError(f"start must be below the cutoff, {self.cutoff:g}, not {self.start:g}")
        if self.cutoff_function != "cosine" or self.inner_cutoff:
            raise InputError("a compact term is its own cutoff function: set its shape instead")

    def _bump(self, low: float, high: float, asymmetric: bool) -> f.Compact:
        return f.Compact((low + high) / 2, 2 / (high - low), float(asymmetric), SHAPES[self.shape])

    def functions(self) -> list[Function]:
        shape = f"{self.shape}a" if self.asymmetric else self.shape
        label = f"compact {self.start:g}..{self.cutoff:g} {shape}"
        return [Function(label, f.One(), self._bump(self.start, self.cutoff, self.asymmetric))]

    def steepness(self) -> float:
        return 8 * self.cutoff / (self.cutoff - self.start)


@dataclass(frozen=True, kw_only=True)
class CompactAngular(CompactRadial):
    """Bumps in the distances times a bump between two `angles`: n2p2's type 21, or 22 if `wide`."""

    angles: Numbers
    wide: bool = False
    n_neighbors = 2
    has_kinked_curvature = True

    def check(self) -> None:
        super().check()
        self._numbers("angles")
        self._flag("wide")
        if len(self.angles) != 2 or not -7 < self.angles[0] < self.angles[1] < 7:
            raise InputError(f"angles must be a lower and a higher angle in radians: {self.angles}")

    def functions(self) -> list[Function]:
        (radial,), (low, high) = super().functions(), self.angles
        return [
            Function(
                f"{radial.label} {'wide' if self.wide else 'narrow'} theta={low:g}..{high:g}",
                f.OfArms(f.One()),
                f.OfArms.of(radial.radial, closed=not self.wide),
                f.OfAngle(self._bump(low, high, asymmetric=False)),
            )
        ]

    def steepness(self) -> float:
        return max(super().steepness(), 4 * math.pi / (self.angles[1] - self.angles[0]))
