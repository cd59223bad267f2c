"""A disk cache of compiled kernels that is never stale and never makes a call fail.

Numba's own cache watches only the file that defines a function, raises when its folder is
read-only or full, and shares one index between processes. Here each kernel is one file, named by
a hash of everything its code depends on, and written by an atomic rename.
"""

import contextlib
import hashlib
import importlib.util
import logging
import os
import pickle
import re
import sys
import uuid
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, codegen, compiler, serialize
from numba.core.runtime import rtsys

logger = logging.getLogger("fastacsf")

_RELATIVE_IMPORT = re.compile(r"^from (\.[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


def cache_folder() -> Path:
    """`FASTACSF_CACHE_DIR`, or else `fastacsf` under `NUMBA_CACHE_DIR` or the user's cache."""
    if chosen := os.environ.get("FASTACSF_CACHE_DIR"):
        return Path(chosen)
    parent = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(parent or os.path.expanduser("~/.cache")) / "fastacsf"  # noqa: PTH111 (never raises)


def processor_features() -> str:
    """The instruction sets that Numba compiles for."""
    chosen = numba.config.CPU_FEATURES
    return codegen.get_host_cpu_features() if chosen is None else chosen


@cache
def _source_and_imports(module: str) -> tuple[bytes, list[str]]:
    """A module's text, and the modules of its own package that it imports."""
    path, package = getattr(sys.modules[module], "__file__", None), sys.modules[module].__package__
    source = Path(path).read_bytes() if path and Path(path).is_file() else b""
    imported = []
    for relative, names in _RELATIVE_IMPORT.findall(source.decode(errors="replace")):
        parent = importlib.util.resolve_name(relative, package)
        imported += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
    return source, [name for name in imported if name in sys.modules]


def _sources_hash(modules: set[str]) -> str:
    """A hash of these modules and of all that they import, the compiler and its settings."""
    waiting = list(modules)
    while waiting:
        found = set(_source_and_imports(waiting.pop())[1]) - modules
        modules, waiting = modules | found, [*waiting, *found]
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    digest = hashlib.sha256(repr((versions, numba.config.BOUNDSCHECK, numba.config.OPT)).encode())
    for module in sorted(modules):
        digest.update(_source_and_imports(module)[0])
    return digest.hexdigest()


def _defining_modules(kinds: Any) -> Iterator[str]:
    """Of the named tuples among the arguments, whose methods are compiled in as formulas."""
    for kind in kinds:
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield kind.instance_class.__module__
        if isinstance(kind, numba.types.BaseTuple):
            yield from _defining_modules(kind)


class KernelCache(caching.NullCache):
    """Stands in for the cache of one Numba dispatcher."""

    def __init__(self, function: Any) -> None:
        self._module = function.__module__
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _path(self, kinds: Any, target: Any) -> Path:
        sources = _sources_hash({self._module, *_defining_modules(kinds)})
        key = repr((sources, self._name, str(tuple(kinds)), target.codegen().magic_tuple()))
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            stored = self._path(sig, target_context).read_bytes()
        except OSError:
            stored = b""
        checksum, payload = stored[:32], stored[32:]
        if hashlib.sha256(payload).digest() != checksum:
            logger.info("compiling %s (once; later runs load it from the cache)", self._name)
            return None
        # Numba's own cache calls `refresh`, which imports all of its compiler, and SciPy.
        rtsys.initialize(target_context)
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, data: Any) -> None:
        assert not data.library.has_dynamic_globals, "the code holds an address of this process"
        payload = serialize.dumps(data._reduce())
        path = self._path(sig, data.target_context)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(path)
        except OSError as error:
            logger.info("not caching %s; set FASTACSF_CACHE_DIR (%s)", self._name, error)
            with contextlib.suppress(OSError):
                draft.unlink()
