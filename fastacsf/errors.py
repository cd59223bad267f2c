"""The errors that a user's input can cause."""

import importlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import ModuleType

import numpy as np
from numpy.typing import DTypeLike


class InputError(ValueError):
    """A file, structure or parameter that cannot be used. The message says which, and why."""


class StructureError(InputError):
    """A fault in one structure of a batch. `index` is its place in that batch."""

    def __init__(self, index: int, name: str, reason: str) -> None:
        super().__init__(index, name, reason)
        self.index, self.name, self.reason = index, name, reason

    def __str__(self) -> str:
        return f"structure {self.name}: {self.reason}"


class ConvergenceError(InputError):
    """A pair of structures whose kernel could not be found to the promised accuracy."""


class MissingExtraError(ImportError):
    """An optional dependency that is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module}: install fastacsf with its [{extra}] extra ({error})"
        ) from error


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")


def float_dtype(dtype: DTypeLike) -> np.dtype:
    name = np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else dtype
    check_choice("dtype", name, ("float32", "float64"))
    return np.dtype(name)


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put the file or line that was being read in front of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
