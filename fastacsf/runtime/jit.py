"""The one place that says how functions are compiled."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from .cache import KernelCache

Int: TypeAlias = Any
"""A machine integer of any width. Unsigned ones spare an index its test for being negative."""

Record: TypeAlias = Any
"""One element of a structured array: inside a kernel, a pointer to fields at fixed offsets."""

Step: TypeAlias = Callable[..., Any]
"""A function under `jit`, which only compiled code can call."""

# Kernels allocate nothing, so they need none of Numba's atomic reference counting.
_FLAGS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def jit(function: Callable[..., Any]) -> Any:
    """Compile a step that only kernels call, and inline it into them."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_FLAGS)(function)


def cached(dispatcher: Any) -> Any:
    """Keep a dispatcher's machine code on disk."""
    dispatcher._cache = KernelCache(dispatcher.py_func)
    return dispatcher


def entry(function: Callable[..., Any]) -> Any:
    """Compile a serial function that Python calls. It releases the GIL."""
    return cached(njit(**_FLAGS)(function))


def _resolve(typing: Any, step: Any, kinds: tuple[Any, ...]) -> tuple[Any, Callable[..., Any]]:
    """Compile `step` for these types. Gives its result's type, and a function that emits a call."""
    call = types.Dispatcher(step).get_call_type(typing, kinds, {})

    def emit(context: Any, builder: Any, values: list[Any]) -> Any:
        compiled = step.overloads[call.args]
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, call, values)

    return call.return_type, emit


def unrolled(step: Any) -> Any:
    """`unrolled(step)(items, arguments)` calls `step(item, *arguments)` on a mixed tuple."""

    @intrinsic
    def call_on_each(typing: Any, items: Any, arguments: Any) -> Any:
        calls = [_resolve(typing, step, (item, *arguments))[1] for item in items]

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            rest = cgutils.unpack_tuple(builder, values[1], len(arguments))
            for i, call in enumerate(calls):
                call(context, builder, [builder.extract_value(values[0], i), *rest])

        return types.none(items, arguments), emit

    return call_on_each


def by_class(steps: Mapping[type, Any], otherwise: Any = None) -> Any:
    """`by_class(steps)(item, arguments)` calls the step for the named tuple `item`'s class.

    The choice is made while compiling, so the other steps cost no compile time.
    """

    @intrinsic
    def call_chosen(typing: Any, item: Any, arguments: Any) -> Any:
        result, call = _resolve(
            typing, steps.get(item.instance_class, otherwise), (item, *arguments)
        )

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            rest = cgutils.unpack_tuple(builder, values[1], len(arguments))
            return call(context, builder, [values[0], *rest])

        return result(item, arguments), emit

    return call_chosen
