"""All that a term of your own needs. docs/extending.md shows how to write one."""

from .acsf.terms.base import Term
from .acsf.terms.contracts import Angle, AngleFormula, Function, PairFormula, Sides, SidesFormula
from .acsf.terms.formulas import OfArms, One
from .simd.dual import Number
from .simd.maths import cos, exp, log, maximum, minimum, sin, sqrt, where

__all__ = [
    "Angle",
    "AngleFormula",
    "Function",
    "Number",
    "OfArms",
    "One",
    "PairFormula",
    "Sides",
    "SidesFormula",
    "Term",
    "cos",
    "exp",
    "log",
    "maximum",
    "minimum",
    "sin",
    "sqrt",
    "where",
]
