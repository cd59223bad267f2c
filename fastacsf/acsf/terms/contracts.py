"""What a formula is, and what each kind may read. `checks.py` holds a term to this.

A formula is a named tuple of its parameters, which are numbers or other formulas. It is called on
SIMD vectors for values, on dual numbers for slopes, and on NumPy arrays for plots, so it uses only
arithmetic and the functions of `simd.maths`, and never branches on a number.
"""

from typing import NamedTuple, Protocol, TypeAlias, runtime_checkable

from ...simd.dual import Number


class Angle(Protocol):
    """The angle θ at the centre, between the arms to two neighbours."""

    @property
    def cos(self) -> Number: ...

    @property
    def theta(self) -> Number: ...


class Sides(Angle, Protocol):
    """The angle, the arms `a` and `b`, and the side `c` across from the centre."""

    @property
    def a(self) -> Number: ...

    @property
    def b(self) -> Number: ...

    @property
    def c(self) -> Number: ...


class PairFormula(Protocol):
    """A function of one number, which is a distance unless it is the shape of a cutoff."""

    def __call__(self, r: Number, /) -> Number: ...


class SidesFormula(Protocol):
    """The radial factor of a three-body function. Swapping the two arms must not change it."""

    def __call__(self, t: Sides, /) -> Number: ...


class AngleFormula(Protocol):
    """The angular factor of a three-body function. The loops take its slope by θ alone."""

    def __call__(self, t: Angle, /) -> Number: ...


@runtime_checkable
class PreparingEnvelope(Protocol):
    """A two-body envelope that also does, once a neighbour, the work that its formulas share."""

    def arguments(self, r: Number) -> tuple[Number, Number]:
        """What those formulas are called with, in place of r."""


class Formula(Protocol):
    """Any of these kinds, where the code does not care which."""

    def __call__(self, *arguments: Number, **keywords: Number) -> Number: ...


class Function(NamedTuple):
    """One column: envelope × radial × angular, which must be zero from the term's cutoff on.

    For two bodies, the first two are `PairFormula`s and there is no third. For three, they are an
    `OfArms`, a `SidesFormula` and an `AngleFormula`. Functions with equal envelopes are summed
    together, and a factor that several of them have is evaluated once.
    """

    label: str
    envelope: Formula
    radial: Formula
    angular: Formula | None = None
    cos_scale: float = 1.0


FormulaTypes: TypeAlias = tuple[type, tuple["FormulaTypes", ...]] | None


def formula_types(formula: object) -> FormulaTypes:
    """A formula less its numbers. Formulas of the same types share compiled code."""
    if not isinstance(formula, tuple):
        return None
    return type(formula), tuple(map(formula_types, formula))


def with_members(formula: tuple, members: list) -> tuple:
    """A formula, or a plain tuple of parameters, of the same class."""
    return tuple(members) if type(formula) is tuple else type(formula)(*members)


def radial_arguments(envelope: Formula, r: Number) -> tuple[Number, ...]:
    """What a two-body formula is called with."""
    return envelope.arguments(r) if isinstance(envelope, PreparingEnvelope) else (r,)
