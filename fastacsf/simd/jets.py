"""*Jets*, which let one loop compute a quantity, or that quantity and how fast it changes.

A jet is a plain vector, or a `Moving` pair of them. A record's field for jets has a first axis of
one *order* or two, and its length decides which kind a loop is compiled for.
"""

from collections.abc import Callable, Iterator
from functools import wraps
from typing import NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from ..runtime.internals import Context, Kind, Lowering, Signature, Typing, Values, cgutils
from ..runtime.pointers import address
from .dual import Dual, Number
from .lanes import Lanes, splat
from .memory import WIDE, native
from .shuffles import expanded
from .vectors import Function, Vec, Vector, traced

Jet = Vec

_TIME = "time"


class Moving(NamedTuple):
    value: Vec
    rate: Vec


def moving(value: Number, rate: Number) -> Dual:
    """What a `Moving` is inside a function under `on_jets`."""
    return Dual(value, **{_TIME: rate})


def rate_of(x: Number) -> Number:
    return Dual.of(x).slope(_TIME)


def _mapped(convert: Callable[[Number], Number], tree: Number) -> Number:
    if isinstance(tree, Moving) or not isinstance(tree, tuple):
        return convert(tree)
    members = [_mapped(convert, member) for member in tree]
    return tuple(members) if type(tree) is tuple else type(tree)(*members)


def _leaves(tree: Number) -> Iterator[Number]:
    if isinstance(tree, Moving) or not isinstance(tree, tuple):
        yield tree
    else:
        for member in tree:
            yield from _leaves(member)


def on_jets(function: Function) -> Function:
    """Like `traced`. If any argument moves, it is passed as a dual number, and all results move."""

    @wraps(function)
    def lifted(*arguments: Number) -> Number:
        leaves = list(_leaves(arguments))
        movers = [leaf.value for leaf in leaves if isinstance(leaf, Moving)]
        like = (movers or leaves)[0].like
        result = function(*_mapped(lambda x: moving(*x) if isinstance(x, Moving) else x, arguments))
        if not movers:
            return _mapped(like, result)
        return _mapped(lambda x: Moving(like(Dual.plain(x)), like(rate_of(x))), result)

    return traced(lifted)  # type: ignore[return-value]


def _addresses(
    context: Context, builder: ir.IRBuilder, signature: Signature, values: Values, width: int
) -> list[ir.Value]:
    """Of `field[order, *index]`, for each order. The two are the first arguments."""
    field, index = signature.args[:2]
    kinds = field, types.Tuple([types.intp, *index])
    rest = cgutils.unpack_tuple(builder, values[1])
    indices = [[cgutils.intp_t(order), *rest] for order in range(field.shape[0])]
    packed = [cgutils.make_anonymous_struct(builder, each) for each in indices]
    return [address(context, builder, kinds, (values[0], each), width) for each in packed]


def _read(vector: Vector, width: int, fetch: Callable[..., ir.Value], *kinds: Kind) -> Lowering:
    """`fetch(builder, pointer, *further arguments)` reads one order."""
    moves = kinds[0].shape[0] > 1
    jet = types.NamedUniTuple(vector, 2, Moving) if moves else vector

    def emit(
        context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
    ) -> ir.Value:
        pointers = _addresses(context, builder, signature, values, width)
        each = [fetch(builder, pointer, *values[2:]) for pointer in pointers]
        return context.make_tuple(builder, jet, each) if moves else each[0]

    return jet(*kinds), emit


def _load(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return builder.load(pointer, align=1)


@intrinsic
def load_jet(_: Typing, field: Kind, index: Kind) -> Lowering:
    """The jet that starts at `field[:, *index]`."""
    vector = native(field.dtype)
    return _read(vector, vector.width, _load, field, index)


@intrinsic
def load_wide_jet(_: Typing, field: Kind, index: Kind) -> Lowering:
    return _read(Vector(field.dtype, WIDE), WIDE, _load, field, index)


@intrinsic
def expand_jet(_: Typing, field: Kind, index: Kind, bits: Kind) -> Lowering:
    """Like `load_jet`, but into the lanes whose `bits` are set. The others are zero."""
    vector = native(field.dtype)
    return _read(vector, vector.width, expanded, field, index, bits)


@intrinsic
def spread_jet(_: Typing, field: Kind, index: Kind, like: Kind) -> Lowering:
    """The one jet `field[:, *index]`, in as many lanes as the vector `like` has."""

    def fetch(builder: ir.IRBuilder, pointer: ir.Value, _: ir.Value) -> ir.Value:
        return splat(builder, builder.load(pointer), like.width).value

    return _read(Vector(field.dtype, like.width), 0, fetch, field, index, like)


def _write(field: Kind, index: Kind, jet: Kind, add: bool) -> Lowering:
    def emit(context: Context, builder: ir.IRBuilder, signature: Signature, values: Values) -> None:
        each = [values[2]] if field.shape[0] == 1 else cgutils.unpack_tuple(builder, values[2])
        pointers = _addresses(context, builder, signature, values, each[0].type.count)
        for pointer, value in zip(pointers, each, strict=True):
            total = Lanes(builder, value)
            if add:
                total += Lanes(builder, _load(builder, pointer))
            builder.store(total.value, pointer, align=1)

    return types.none(field, index, jet), emit


@intrinsic
def store_jet(_: Typing, field: Kind, index: Kind, jet: Kind) -> Lowering:
    return _write(field, index, jet, add=False)


@intrinsic
def add_jet(_: Typing, field: Kind, index: Kind, jet: Kind) -> Lowering:
    return _write(field, index, jet, add=True)


@traced
def orders(jet: Jet) -> tuple[Vec, ...]:
    """The value, and then the rate if there is one."""
    return tuple(jet) if isinstance(jet, Moving) else (jet,)
