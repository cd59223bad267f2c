"""The published descriptors, each equal to its peer column for column."""

import math
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ..errors import InputError, check_choice, checked, naming
from .terms.base import Element, Numbers, Term
from .terms.chebyshev import ChebyshevAngular, ChebyshevRadial
from .terms.families import (
    BehlerAngular,
    CosineRadial,
    FourierAngular,
    LogNormalRadial,
    Radial,
    SmithAngular,
)
from .terms.weights import Weights

Species: TypeAlias = Iterable[Element]

PRESETS = ("smith", "ani1x", "ani2x", "qml", "fchl19", "behler", "wacsf", "chebyshev")

ANI1X_SPECIES = ("H", "C", "N", "O")
ANI2X_SPECIES = ("H", "C", "N", "O", "S", "F", "Cl")
QML_SPECIES = ("H", "C", "N", "O", "S")

BEHLER_GRID = {
    "cutoff": 6.0,
    "g2": [(eta, shift) for eta in (0.5, 4) for shift in range(6)],
    "g4": [
        (eta, zeta, sign) for eta in (0.005, 0.05) for zeta in (1, 2, 4, 16) for sign in (1, -1)
    ],
}
"""What `behler` means as the name of a preset: a general-purpose grid for molecules."""


def _count(name: str, count: int, least: int = 1) -> int:
    if not isinstance(count, Integral) or not least <= count <= 10_000:
        raise InputError(f"{name} must be a whole number from {least} to 10000, not {count!r}")
    return int(count)


def _length(name: str, length: float) -> float:
    return float(checked(name, length, "positive", ndim=0))


def _shifts(start: float, cutoff: float, count: int) -> tuple[float, ...]:
    return tuple(np.linspace(start, cutoff, count, endpoint=False).tolist())


def _angles(count: int) -> tuple[float, ...]:
    return tuple((k + 0.5) * math.pi / count for k in range(count))


ANI1X_RADIAL = Radial(5.2, 16.0, _shifts(0.9, 5.2, 16), scale=0.25)
ANI1X_ANGULAR = SmithAngular(3.5, 8.0, _shifts(0.9, 3.5, 4), _angles(8), 32.0, cos_scale=0.95)
ANI2X_RADIAL = Radial(5.1, 19.7, _shifts(0.8, 5.1, 16), scale=0.25)
ANI2X_ANGULAR = SmithAngular(3.5, 12.5, _shifts(0.8, 3.5, 8), _angles(4), 14.1, cos_scale=0.95)


def _columns(name: str, rows: Numbers | None, fields: tuple[str, ...]) -> np.ndarray | None:
    """DScribe's list of tuples as one list per parameter, or None if there are none."""
    if rows is None or (isinstance(rows, list | tuple | np.ndarray) and not len(rows)):
        return None
    table = checked(name, rows, ndim=2)
    if table.shape[1:] != ((len(fields),) if len(fields) > 1 else ()):
        raise InputError(f"{name} must be a list of ({', '.join(fields)}), not {rows!r}")
    return table.reshape(len(table), -1).T


class Presets:
    """The constructors that `ACSF` inherits."""

    species: tuple[str, ...]

    def __init__(
        self, species: Species, terms: Iterable[Term], dtype: DTypeLike, pair_order: str = "rows"
    ) -> None:
        raise NotImplementedError

    @classmethod
    def smith(
        cls,
        species: Species,
        *,
        radial_cutoff: float = 5.2,
        radial_eta: Numbers = 16.0,
        radial_shifts: Numbers = ANI1X_RADIAL.shifts,
        angular_cutoff: float = 3.5,
        angular_eta: float = 8.0,
        angular_shifts: Numbers = ANI1X_ANGULAR.shifts,
        angles: Numbers = ANI1X_ANGULAR.angles,
        zeta: float = 32.0,
        dtype: DTypeLike = "float32",
    ) -> Self:
        """The form of Smith, Isayev and Roitberg (2017), by default on the ANI-1x grid.

        The `radial_` keywords are those of `Radial`. The `angular_` ones, `angles` and `zeta` are
        those of `SmithAngular`.
        """
        with naming("radial part"):
            radial = Radial(radial_cutoff, radial_eta, radial_shifts)
        with naming("angular part"):
            angular = SmithAngular(angular_cutoff, angular_eta, angular_shifts, angles, zeta)
        return cls(species, [radial, angular], dtype)

    @classmethod
    def ani1x(cls, dtype: DTypeLike = "float32") -> Self:
        """TorchANI's `AEVComputer.like_1x()`, over H, C, N, O."""
        return cls(ANI1X_SPECIES, [ANI1X_RADIAL, ANI1X_ANGULAR], dtype)

    @classmethod
    def ani2x(cls, dtype: DTypeLike = "float32") -> Self:
        """TorchANI's `AEVComputer.like_2x()`, over H, C, N, O, S, F, Cl."""
        return cls(ANI2X_SPECIES, [ANI2X_RADIAL, ANI2X_ANGULAR], dtype)

    @classmethod
    def qml(
        cls,
        species: Species = QML_SPECIES,
        nRs2: int = 3,
        nRs3: int = 3,
        nTs: int = 3,
        eta2: float = 1.0,
        eta3: float = 1.0,
        zeta: float = 1.0,
        rcut: float = 5.0,
        acut: float = 5.0,
        bin_min: float = 0.8,
        dtype: DTypeLike = "float32",
    ) -> Self:
        """qmllib's `generate_acsf`, with its keywords."""
        first = checked("bin_min", bin_min, ndim=0)
        radial_shifts = np.linspace(first, _length("rcut", rcut), _count("nRs2", nRs2))
        angular_shifts = np.linspace(first, _length("acut", acut), _count("nRs3", nRs3))
        angles = np.linspace(0, math.pi, _count("nTs", nTs))
        terms = [
            Radial(rcut, eta2, radial_shifts),
            SmithAngular(acut, eta3, angular_shifts, angles, zeta),
        ]
        return cls(species, terms, dtype)

    @classmethod
    def fchl19(
        cls,
        species: Species = QML_SPECIES,
        nRs2: int = 24,
        nRs3: int = 20,
        nFourier: int = 1,
        eta2: float = 0.32,
        eta3: float = 2.7,
        zeta: float = math.pi,
        rcut: float = 8.0,
        acut: float = 8.0,
        two_body_decay: float = 1.8,
        three_body_decay: float = 0.57,
        three_body_weight: float = 13.4,
        dtype: DTypeLike = "float32",
    ) -> Self:
        """qmllib's `generate_fchl19`, with its keywords."""
        radial_shifts = np.linspace(0, _length("rcut", rcut), _count("nRs2", nRs2) + 1)[1:]
        angular_shifts = np.linspace(0, _length("acut", acut), _count("nRs3", nRs3) + 1)[1:]
        weight = checked("three_body_weight", three_body_weight, ndim=0)
        scale = math.sqrt(_length("eta3", eta3) / math.pi) * float(weight)
        terms = [
            LogNormalRadial(rcut, eta2, radial_shifts, two_body_decay),
            FourierAngular(
                acut, eta3, angular_shifts, zeta, three_body_decay, nFourier, scale=scale
            ),
        ]
        return cls(species, terms, dtype)

    @classmethod
    def behler(
        cls,
        species: Species,
        cutoff: float,
        g2: Numbers | None = None,
        g3: Numbers | None = None,
        g4: Numbers | None = None,
        g5: Numbers | None = None,
        dtype: DTypeLike = "float32",
    ) -> Self:
        """Behler's G1 to G5 as in DScribe: `g2` lists (η, Rs), `g3` κ, `g4` and `g5` (η, ζ, λ)."""
        terms: list[Term] = [Radial(cutoff)]
        if (columns := _columns("g2", g2, ("eta", "Rs"))) is not None:
            terms.append(Radial(cutoff, *columns))
        if (columns := _columns("g3", g3, ("kappa",))) is not None:
            terms.append(CosineRadial(cutoff, *columns))
        for name, rows in (("g4", g4), ("g5", g5)):
            if (columns := _columns(name, rows, ("eta", "zeta", "lambda"))) is not None:
                eta, zeta, lambdas = columns
                terms.append(BehlerAngular(cutoff, eta, zeta, lambdas, wide=name == "g5"))
        return cls(species, terms, dtype, pair_order="columns")

    @classmethod
    def wacsf(
        cls,
        species: Species,
        *,
        cutoff: float = 8.0,
        n_radial: int = 22,
        n_angular: int = 10,
        weights: Weights | None = None,
        dtype: DTypeLike = "float32",
    ) -> Self:
        """The weighted functions of Gastegger and others (2018), as wide for any `species`.

        There are `n_radial` shifted Gaussians out to `cutoff`, and `n_angular` G4 functions.
        `weights` are as in `Term`, and by default the atomic numbers.
        """
        last = _length("cutoff", cutoff) - 0.5
        if last <= 1:
            raise InputError(f"cutoff must be above 1.5, not {cutoff!r}")
        if _count("n_angular", n_angular, least=0) % 2:
            raise InputError(
                f"n_angular must be even, to have both signs of lambda, not {n_angular}"
            )
        shifts, step = np.linspace(0.5, last, _count("n_radial", n_radial, least=2), retstep=True)
        by_number = weights is None
        terms: list[Term] = [
            Radial(cutoff, 0.5 / step**2, shifts, weighted=by_number, weights=weights)
        ]
        if n_angular:
            widths = np.linspace(1, last, n_angular)[: n_angular // 2].repeat(2)
            eta, signs = 0.5 / widths**2, [-1, 1] * (n_angular // 2)
            terms.append(BehlerAngular(cutoff, eta, 1, signs, weighted=by_number, weights=weights))
        return cls(species, terms, dtype)

    @classmethod
    def chebyshev(
        cls,
        species: Species,
        *,
        radial_Rc: float = 8.0,
        radial_N: int = 16,
        angular_Rc: float = 6.5,
        angular_N: int = 4,
        dtype: DTypeLike = "float32",
    ) -> Self:
        """aenet's descriptor (Artrith, Urban and Ceder, 2017), with its keywords.

        `radial_N` and `angular_N` are the highest orders, and `radial_Rc` and `angular_Rc` the
        cutoffs. Several `species` get a second copy of the functions, in which they weigh
        …, −1, 0, 1, … in the order given, without the 0 if their number is even.
        """
        with naming("radial part"):
            radial = ChebyshevRadial(radial_Rc, radial_N, weights=1)
        with naming("angular part"):
            angular = ChebyshevAngular(angular_Rc, angular_N, weights=1)
        blind = cls(species, [radial, angular], dtype)
        count = len(blind.species)
        if count == 1:
            return blind
        spins = [spin for spin in range(-(count // 2), count // 2 + 1) if spin or count % 2]
        weights = dict(zip(blind.species, spins, strict=True))
        weighted = [replace(term, weights=weights) for term in (radial, angular)]
        return cls(blind.species, [radial, angular, *weighted], dtype)

    @staticmethod
    def needs_species(preset: str) -> bool:
        """Whether the `preset` of this name has no species of its own."""
        check_choice("preset", preset, PRESETS)
        return not preset.startswith("ani")

    @classmethod
    def preset(cls, name: str, species: Species | None = None, **keywords: object) -> Self:
        """The preset `name`, with its `keywords`. ANI keeps its grid for other `species`."""
        if cls.needs_species(name):
            if name == "behler" and "cutoff" not in keywords:
                keywords = {**BEHLER_GRID, **keywords}
            return getattr(cls, name)(species, **keywords)
        acsf = getattr(cls, name)(**keywords)
        return acsf if species is None else cls(species, acsf.terms, acsf.dtype)
