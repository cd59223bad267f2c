"""Every name that this package takes from Numba's private parts, and why.

They carry no promise of stability, so pyproject.toml puts a ceiling on Numba's version. Before
raising it, check this file.
"""

import pickle
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numba
from llvmlite import ir
from numba.core import (
    base,
    caching,
    cgutils,
    codegen,
    compiler,
    datamodel,
    dispatcher,
    serialize,
    typing,
)
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, infer_global

# `cgutils` has the loops, stack slots and array addressing that an `intrinsic` is written with.
__all__ = ["cgutils"]

# What an `intrinsic` receives and returns. Numba exports none of these classes.
Kind: TypeAlias = numba.types.Type
Typing: TypeAlias = typing.Context
Context: TypeAlias = base.BaseContext
Signature: TypeAlias = typing.Signature
Values: TypeAlias = Sequence[ir.Value]
Emitter: TypeAlias = Callable[[Context, ir.IRBuilder, Signature, Values], ir.Value | None]
Lowering: TypeAlias = tuple[Signature, Emitter]
ModelManager: TypeAlias = datamodel.DataModelManager
Dispatcher: TypeAlias = dispatcher.Dispatcher
Compiled: TypeAlias = compiler.CompileResult

Cache: TypeAlias = caching.NullCache
"""What a dispatcher asks for stored code. Numba's public hook chooses only the folder."""

NO_REFERENCE_COUNTS = {"_nrt": False}
"""Loops allocate nothing, and the atomic count on each array would make threads contend."""


def set_cache(function: Dispatcher, cache: Cache) -> None:
    function._cache = cache


def to_bytes(compiled: Compiled) -> bytes:
    """As Numba's own cache stores it. There is no public way to save machine code."""
    return serialize.dumps(compiled._reduce())


def from_bytes(context: Context, stored: bytes) -> Compiled:
    # Numba's own cache calls `context.refresh`, which imports all of its compiler, and SciPy.
    rtsys.initialize(context)
    return compiler.CompileResult._rebuild(context, *pickle.loads(stored))


def processor_features() -> str:
    """The instruction sets that Numba compiles for, which decide the width of a vector."""
    chosen = numba.config.CPU_FEATURES
    return codegen.get_host_cpu_features() if chosen is None else chosen


def target_context() -> Context:
    """Gives a type's machine layout outside any compilation, for a trial run of a formula."""
    return cpu_target.target_context


def declare(function: Callable, signature_for: Callable[[tuple], Signature | None]) -> None:
    """Type the calls of `function`. The public `overload` would compile a body for each call."""

    class Typer(AbstractTemplate):
        def generic(self, kinds: tuple, keywords: dict) -> Signature | None:
            return signature_for(kinds)

    Typer.key = function
    infer_global(function, numba.types.Function(Typer))
