"""The one place that says how functions are compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias

from numba import njit, types
from numba.extending import intrinsic

from .cache import KernelCache

Record: TypeAlias = Any
"""One element of a structured array: inside a kernel, a pointer to fields at fixed offsets."""

# Kernels allocate nothing, so they need none of Numba's atomic reference counting.
_FLAGS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def jit(function: Callable[..., Any]) -> Any:
    """Compile a step that only kernels call, and inline it into them."""
    return njit(forceinline=True, no_cpython_wrapper=True, **_FLAGS)(function)


def cached(dispatcher: Any) -> Any:
    """Keep a dispatcher's machine code on disk."""
    function = dispatcher.py_func
    dispatcher._cache = KernelCache(f"{function.__module__}.{function.__qualname__}")
    return dispatcher


def entry(function: Callable[..., Any]) -> Any:
    """Compile a serial function that Python calls. It releases the GIL."""
    return cached(njit(**_FLAGS)(function))


def unrolled(step: Any) -> Any:
    """`unrolled(step)(items, arguments)` calls `step(item, *arguments)` on a mixed tuple."""

    @intrinsic
    def call_on_each(typing: Any, items: Any, arguments: Any) -> Any:
        callee = types.Dispatcher(step)
        calls = [callee.get_call_type(typing, (item, *arguments), {}) for item in items]

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            rest = [builder.extract_value(values[1], i) for i in range(len(arguments))]
            for i, call in enumerate(calls):
                compiled = step.overloads[call.args]
                context.add_linking_libs([compiled.library])
                item = builder.extract_value(values[0], i)
                context.call_internal(builder, compiled.fndesc, call, [item, *rest])

        return types.none(items, arguments), emit

    return call_on_each
