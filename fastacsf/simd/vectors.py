"""The SIMD vector as a Numba type, and the bridge that lets loops call formulas on it."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeAlias, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model
from numpy.typing import DTypeLike

from ..runtime.internals import (
    Context,
    Kind,
    ModelManager,
    Signature,
    Values,
    declare,
    processor_features,
    target_context,
)
from .lanes import Lanes, splat

Vec: TypeAlias = Any
"""A SIMD vector inside a loop."""

Vecs: TypeAlias = tuple[Vec, ...]

Traced: TypeAlias = Lanes | tuple

Function = TypeVar("Function", bound=Callable)

# LLVM splits a vector that is wider than the registers, as on Arm's NEON.
VECTOR_BYTES = 64 if "+avx512f" in processor_features() else 32


def width_of(dtype: DTypeLike) -> int:
    """The number of lanes in a vector of this dtype."""
    return VECTOR_BYTES // np.dtype(dtype).itemsize


class Vector(types.Type):
    def __init__(self, element: types.Type, width: int) -> None:
        self.element, self.width = element, width
        super().__init__(f"Vector({element}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: ModelManager, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.width))


def _leaves(kind: types.Type) -> Iterator[types.Type]:
    if isinstance(kind, types.BaseTuple):
        for member in kind:
            yield from _leaves(member)
    else:
        yield kind


def _trace(
    function: Callable,
    context: Context,
    builder: ir.IRBuilder,
    kinds: Sequence[Kind],
    values: Values,
) -> Traced:
    """Call `function` with each number and vector among the arguments as `Lanes`."""
    vectors = [leaf for kind in kinds for leaf in _leaves(kind) if isinstance(leaf, Vector)]
    model = next((vector for vector in vectors if vector.element != types.boolean), None)

    def unpack(kind: Kind, value: ir.Value) -> Traced:
        if isinstance(kind, types.BaseTuple):
            members = [unpack(t, builder.extract_value(value, i)) for i, t in enumerate(kind)]
            named = isinstance(kind, types.BaseNamedTuple)
            return kind.instance_class(*members) if named else tuple(members)
        if isinstance(kind, Vector):
            return Lanes(builder, value)
        assert model is not None
        return splat(builder, context.cast(builder, value, kind, model.element), model.width)

    return function(*map(unpack, kinds, values))


def _type_of(result: Traced) -> types.Type:
    if isinstance(result, tuple):
        return types.BaseTuple.from_types([_type_of(member) for member in result], type(result))
    elements = {"float": types.float32, "double": types.float64, "i1": types.boolean}
    return Vector(elements[str(result.value.type.element)], result.width)


def _pack(context: Context, builder: ir.IRBuilder, result: Traced) -> ir.Value:
    if isinstance(result, tuple):
        members = [_pack(context, builder, member) for member in result]
        return context.make_tuple(builder, _type_of(result), members)
    return result.value


@cache
def _signature(function: Callable, kinds: tuple[types.Type, ...]) -> Signature:
    """Find the result's type by a trial run whose instructions are thrown away."""
    context = target_context()
    parameters = [context.get_value_type(kind) for kind in kinds]
    trial = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), parameters), "trial")
    builder = ir.IRBuilder(trial.append_basic_block())
    return _type_of(_trace(function, context, builder, kinds, trial.args))(*kinds)


def _expose(key: Callable, function: Callable, patterns: Sequence[tuple]) -> None:
    """Make a call of `key` on arguments like the `patterns` emit the code of `function`."""

    def signature_for(kinds: Sequence[Kind]) -> Signature | None:
        if not any(isinstance(leaf, Vector) for kind in kinds for leaf in _leaves(kind)):
            return None
        return _signature(function, tuple(map(types.unliteral, kinds)))

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        return _pack(context, builder, _trace(function, context, builder, signature.args, values))

    declare(key, signature_for)
    for pattern in patterns:
        lower_builtin(key, *pattern)(emit)


def traced(function: Function) -> Function:
    """Let loops call a branch-free Python function on vectors, numbers and tuples of them.

    Numbers are broadcast to the vectors' type. The body is inlined without Numba's type
    inference, and LLVM hoists or drops whatever a loop does not need each time.
    """
    _expose(function, function, [(types.VarArg(types.Any),)])
    return function


for _name in ("add", "sub", "mul", "truediv", "lt", "le", "gt", "ge", "eq", "and_"):
    _operation = getattr(operator, _name)
    _mixes = [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]
    _expose(_operation, _operation, _mixes)
    if _name in ("add", "sub", "mul"):
        _expose(getattr(operator, "i" + _name), _operation, _mixes[:2])
for _unary in (operator.neg, abs):
    _expose(_unary, _unary, [(Vector,)])


@traced
def lane_numbers(like: Vec) -> Vec:
    """The vector 0, 1, 2, …"""
    return like.wrap(ir.Constant(like.value.type, [float(i) for i in range(like.width)]))


def fold(vector: Lanes, combine: Callable[[Lanes, Lanes], Lanes]) -> Lanes:
    """Reduce the lanes pairwise to a vector of one lane."""
    while vector.width > 1:
        half = vector.width // 2
        vector = combine(*(vector.shuffle(vector, range(at, at + half)) for at in (0, half)))
    return vector


@traced
def lane_sum(vector: Vec) -> Vec:
    return fold(vector, operator.add)
