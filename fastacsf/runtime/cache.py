"""A disk cache of compiled kernels that is never stale and never makes a call fail.

Numba's own cache watches only the file that defines a function, raises when its folder is
read-only or full, and shares one index between processes. Here each kernel is one file, named by
a hash of everything its code depends on, and written by an atomic rename.
"""

import contextlib
import hashlib
import logging
import os
import pickle
import sys
import uuid
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, codegen, compiler, serialize
from numba.core.runtime import rtsys

logger = logging.getLogger("fastacsf")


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
def _build_hash() -> str:
    """A hash of this package's sources, the compiler and its settings."""
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    digest = hashlib.sha256(repr((versions, numba.config.BOUNDSCHECK, numba.config.OPT)).encode())
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()


class KernelCache(caching.NullCache):
    """Stands in for the cache of one Numba dispatcher."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _path(self, kinds: Any, target: Any) -> Path:
        key = repr((_build_hash(), self._name, str(tuple(kinds)), target.codegen().magic_tuple()))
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
