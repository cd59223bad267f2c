"""The errors that a user's input can cause."""

import importlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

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


_RULES: dict[str, Any] = {
    "finite": np.isfinite,
    "positive": lambda values: (values > 0) & np.isfinite(values),
    "zero or positive": lambda values: (values >= 0) & np.isfinite(values),
}


def checked(name: str, given: Any, rule: str = "finite", ndim: int = 1) -> np.ndarray:
    """`given` as an array of at most `ndim` dimensions whose entries all obey the rule."""
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.ndim > ndim or not values.size or not _RULES[rule](values).all():
        wanted = f"one or more numbers, each {rule}" if ndim else f"one number that is {rule}"
        raise InputError(f"{name} must be {wanted}, not {given!r}")
    return values
