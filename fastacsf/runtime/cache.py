"""A disk cache of compiled loops that is never stale and never makes a call fail.

Numba's own cache watches only the file that defines a function, raises when its folder is
read-only or full, and shares one index between processes. Here each loop is one file, named by
a hash of everything its code depends on, and written by an atomic rename.
"""

import contextlib
import hashlib
import importlib.util
import logging
import os
import re
import sys
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path

import llvmlite
import numba
import numpy as np

from .internals import Cache, Compiled, Context, Kind, from_bytes, to_bytes

logger = logging.getLogger("fastacsf")

_RELATIVE_IMPORT = re.compile(r"^from (\.[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_OUR_FILE = re.compile(r"(fastacsf\.[\w.<>]+-|\.)[0-9a-f]{32}")  # an entry, or the draft of one
_DAYS_KEPT = 30


def cache_folder() -> Path:
    """`FASTACSF_CACHE_DIR`, or else `fastacsf` under `NUMBA_CACHE_DIR` or the user's cache."""
    if chosen := os.environ.get("FASTACSF_CACHE_DIR"):
        return Path(chosen)
    parent = os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME")
    return Path(parent or os.path.expanduser("~/.cache")) / "fastacsf"  # noqa: PTH111 (never raises)


def _prune(folder: Path) -> None:
    """Remove our files that nobody has loaded for a long time.

    Other versions and nodes share the folder, so only age counts. One that loses a file compiles
    it again.
    """
    with contextlib.suppress(OSError):
        for path in folder.iterdir():
            with contextlib.suppress(OSError):
                if _OUR_FILE.fullmatch(path.name) and _days_unused(path) > _DAYS_KEPT:
                    path.unlink()


def _days_unused(path: Path) -> float:
    return (time.time() - path.stat().st_mtime) / 86_400


def _note_use(path: Path) -> None:
    """Many file systems keep no time of access. Once a day spares a shared one the writes."""
    with contextlib.suppress(OSError):
        if _days_unused(path) > 1:
            os.utime(path)


@cache
def _before_first_compile() -> None:
    logger.info("compiling for this processor (once; later runs load it from the cache)")
    _prune(cache_folder())


@cache
def _report_unwritable(folder: Path, reason: str | None) -> None:
    logger.info("not caching in %s (%s); set FASTACSF_CACHE_DIR", folder, reason)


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


def _defining_modules(kinds: Iterable[Kind]) -> Iterator[str]:
    """Of the named tuples among the arguments, whose methods are compiled in as formulas."""
    for kind in kinds:
        if isinstance(kind, numba.types.BaseNamedTuple):
            yield kind.instance_class.__module__
        if isinstance(kind, numba.types.BaseTuple):
            yield from _defining_modules(kind)


class LoopCache(Cache):
    """Stands in for the cache of one Numba dispatcher."""

    def __init__(self, function: Callable) -> None:
        self._module = function.__module__
        self._name = f"{function.__module__}.{function.__qualname__}"

    def _path(self, kinds: Iterable[Kind], target: Context) -> Path:
        sources = _sources_hash({self._module, *_defining_modules(kinds)})
        key = repr((sources, self._name, str(tuple(kinds)), target.codegen().magic_tuple()))
        return cache_folder() / f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}"

    def load_overload(self, sig: Iterable[Kind], target_context: Context) -> Compiled | None:
        path = self._path(sig, target_context)
        try:
            stored = path.read_bytes()
            checksum, payload = stored[:32], stored[32:]
            if hashlib.sha256(payload).digest() != checksum:
                raise ValueError("its checksum is wrong")
            compiled = from_bytes(target_context, payload)
        except Exception as error:  # whatever is wrong with the entry, compiling replaces it
            _before_first_compile()
            logger.debug("%s is not in the cache: %s", self._name, error)
            return None
        _note_use(path)
        return compiled

    def save_overload(self, sig: Iterable[Kind], data: Compiled) -> None:
        assert not data.library.has_dynamic_globals, "the code holds an address of this process"
        payload = to_bytes(data)
        path = self._path(sig, data.target_context)
        draft = path.with_name(f".{uuid.uuid4().hex}")
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(path)
        except OSError as error:
            _report_unwritable(path.parent, error.strerror)
            with contextlib.suppress(OSError):
                draft.unlink()
