"""A user's formula, recorded as a list of operations when the descriptor is built.

Numba tells named tuples apart by the name of their class, and the cache on disk watches only this
package's files. Neither would notice an edit to a user's formula, or to a helper or constant that
it uses. So the loops never run that code. They replay its *tape*, through a class that is named
after the tape's hash.
"""

from __future__ import annotations

import hashlib
import operator
from collections.abc import Callable
from functools import cache, partial
from numbers import Real
from typing import NamedTuple, NoReturn, TypeAlias

import numpy as np

from ...simd import maths
from ...simd.dual import Number
from ...simd.lanes import NO_BRANCHES
from .contracts import with_members

Operation: TypeAlias = tuple[str, tuple[int | float, ...]]
"""A name and its operands. An `int` is the place of an earlier result; a `float` is a constant."""

_READABLE = ("a", "b", "c", "cos", "theta")
_BINARY = ("add", "sub", "mul", "truediv", "pow")
_OTHER_OPERATORS = ("neg", "lt", "le", "gt", "ge", "and", "or", "invert")
_FUNCTIONS: tuple = (
    maths.where,
    maths.absolute,
    maths.sqrt,
    maths.exp2,
    maths.log,
    maths.cos,
    maths.quarter_cosine,
)

_REPLAY: dict[str, Callable[..., Number]] = {
    **{name: getattr(operator, f"__{name}__") for name in _BINARY + _OTHER_OPERATORS},
    **{f"t.{name}": operator.attrgetter(name) for name in _READABLE},
    **{function.__name__: function for function in _FUNCTIONS},
    "exp2": maths.bounded_exp2,
}


class Symbol:
    """Stands for a number, or a triangle, and notes on the tape all that is done with it."""

    __array_ufunc__ = None

    def __init__(self, tape: list[Operation], name: str, *operands: Symbol | float) -> None:
        self._tape, self._place = tape, len(tape)
        noted = (x._place if isinstance(x, Symbol) else float(x) for x in operands)
        tape.append((name, tuple(noted)))

    def __getattr__(self, name: str) -> Symbol:
        if name not in _READABLE:
            raise AttributeError(f"a triangle has {', '.join(_READABLE)}, and no {name}")
        return _apply(f"t.{name}", self)

    def __bool__(self) -> NoReturn:
        raise TypeError(NO_BRANCHES)

    def __eq__(self, other: object) -> NoReturn:
        raise TypeError("a formula compares with <, <=, > and >=, not with ==")

    def __float__(self) -> NoReturn:
        raise TypeError("a formula takes its functions from fastacsf.extend, not math or NumPy")


def _apply(name: str, *operands: Symbol | float) -> Symbol:
    tape = next(x._tape for x in operands if isinstance(x, Symbol))
    return Symbol(tape, name, *operands)


def _method(name: str, reflected: bool = False) -> Callable[..., Symbol]:
    def note(*operands: Symbol | float) -> Symbol:
        return _apply(name, *(operands[::-1] if reflected else operands))

    return note


def _where(mask: Symbol, if_true: Symbol | float, if_false: Symbol | float) -> Symbol:
    # A mask does not know the type of its floats, so one branch must be more than a constant.
    if not isinstance(if_true, Symbol):
        if_true = _apply("add", Symbol(mask._tape, "zero"), if_true)
    return _apply("where", mask, if_true, if_false)


for _name in _BINARY + _OTHER_OPERATORS:
    setattr(Symbol, f"__{_name}__", _method(_name))
for _name in _BINARY:
    setattr(Symbol, f"__r{_name}__", _method(_name, reflected=True))
Symbol.__abs__ = _method("absolute")  # type: ignore[attr-defined]
for _function in _FUNCTIONS:
    _function.register(Symbol, partial(_apply, _function.__name__))
maths.where.register(Symbol, _where)


class Recorded(NamedTuple):
    """Each subclass has a `tape`. The loops make numbers of `zero` and of the `parameters`."""

    zero: float
    parameters: tuple[float, ...]

    def __call__(self, argument: object) -> Number:
        inputs, results = iter((argument, *self.parameters)), []  # type: ignore[var-annotated]
        for name, operands in self.tape:  # type: ignore[attr-defined]
            if name in ("input", "zero"):
                results.append(next(inputs) if name == "input" else self.zero)
            else:
                values = [results[x] if isinstance(x, int) else x for x in operands]
                results.append(_REPLAY[name](*values))
        return results[-1]


@cache
def _class_for(tape: tuple[Operation, ...], text: str) -> type[Recorded]:
    """`text` is the tape's `repr`, which unlike the tape tells the constant 1.0 from place 1."""
    name = f"Recorded_{hashlib.sha256(text.encode()).hexdigest()[:32]}"
    # Compiled code refers to the class by name when it is stored, and when it is loaded.
    globals()[name] = type(name, (Recorded,), {"tape": tape, "__module__": __name__})
    return globals()[name]


def _record(formula: tuple) -> Recorded:
    tape: list[Operation] = []
    argument, parameters = Symbol(tape, "input"), []

    def symbolic(member: object) -> object:
        if isinstance(member, tuple):
            return with_members(member, list(map(symbolic, member)))
        if not isinstance(member, Real):
            raise TypeError(f"a formula's parameters are numbers and formulas, not {member!r}")
        parameters.append(np.float64(float(member)))
        return Symbol(tape, "input")

    result = symbolic(formula)(argument)  # type: ignore[operator]
    Symbol(tape, "add", Symbol(tape, "zero"), result)  # puts the result last, even a constant
    return _class_for(tuple(tape), repr(tape))(np.float64(0), tuple(parameters))


def recorded(formula: object) -> object:
    """The formula with each part from outside this package replaced by its recording."""
    if not isinstance(formula, tuple):
        return formula
    if type(formula) is tuple or is_ours(type(formula)):
        return with_members(formula, list(map(recorded, formula)))
    return _record(formula)


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith(f"{__package__}.")
