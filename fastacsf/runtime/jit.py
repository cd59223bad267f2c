"""The one place that says how functions are compiled."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from .cache import LoopCache
from .internals import (
    NO_REFERENCE_COUNTS,
    Context,
    Dispatcher,
    Kind,
    Lowering,
    Signature,
    Typing,
    Values,
    cgutils,
    set_cache,
)

Int: TypeAlias = Any
"""A machine integer of any width. Unsigned ones spare an index its test for being negative."""

Record: TypeAlias = Any
"""One element of a structured array: inside a loop, a pointer to fields at fixed offsets."""

Step: TypeAlias = Callable[..., Any]
"""A function under `jit`, which only compiled code can call."""

_FLAGS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **NO_REFERENCE_COUNTS}


def jit(function: Callable) -> Dispatcher:
    """Compile a step that only loops call, and inline it into them."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_FLAGS)(function)


def cached(dispatcher: Dispatcher) -> Dispatcher:
    """Keep a dispatcher's machine code on disk."""
    set_cache(dispatcher, LoopCache(dispatcher.py_func))
    return dispatcher


def entry(function: Callable) -> Dispatcher:
    """Compile a serial function that Python calls. It releases the GIL."""
    return cached(njit(**_FLAGS)(function))


def _resolve(typing: Typing, step: Dispatcher, kinds: tuple[Kind, ...]) -> tuple[Kind, Callable]:
    """Compile `step` for these types. Gives its result's type, and a function that emits a call."""
    call = types.Dispatcher(step).get_call_type(typing, kinds, {})

    def emit(context: Context, builder: ir.IRBuilder, values: Values) -> ir.Value:
        compiled = step.overloads[call.args]
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, call, values)

    return call.return_type, emit


def unrolled(step: Step) -> Step:
    """`unrolled(step)(items, arguments)` calls `step(item, *arguments)` on a mixed tuple."""

    @intrinsic
    def call_on_each(typing: Typing, items: Kind, arguments: Kind) -> Lowering:
        calls = [_resolve(typing, step, (item, *arguments))[1] for item in items]

        def emit(
            context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
        ) -> None:
            rest = cgutils.unpack_tuple(builder, values[1], len(arguments))
            for i, call in enumerate(calls):
                call(context, builder, [builder.extract_value(values[0], i), *rest])

        return types.none(items, arguments), emit

    return call_on_each


def by_class(steps: Mapping[type, Step], otherwise: Step | None = None) -> Step:
    """`by_class(steps)(item, arguments)` calls the step for the named tuple `item`'s class.

    The choice is made while compiling, so the other steps cost no compile time.
    """

    @intrinsic
    def call_chosen(typing: Typing, item: Kind, arguments: Kind) -> Lowering:
        result, call = _resolve(
            typing, steps.get(item.instance_class, otherwise), (item, *arguments)
        )

        def emit(
            context: Context, builder: ir.IRBuilder, signature: Signature, values: Values
        ) -> ir.Value:
            rest = cgutils.unpack_tuple(builder, values[1], len(arguments))
            return call(context, builder, [values[0], *rest])

        return result(item, arguments), emit

    return call_chosen
