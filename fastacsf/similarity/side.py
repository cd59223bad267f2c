"""One collection of structures in a comparison, and what is remembered about its blocks."""

import threading
from typing import Any

import numpy as np

from ..data.features import Features
from ..data.ragged import offsets_from, spans
from ..data.rows import Rows
from ..errors import ConvergenceError, InputError
from .blocks import MeanBlock, RowError
from .solvers.transport import MAX_ATOMS

BLOCK_STRUCTURES = 2048
_BLOCK_VALUES = 1 << 23
_KEPT_VALUES = 1 << 25  # of prepared blocks


class _Listed(Rows):
    """A list of (atoms, F) arrays, which are joined only a block at a time."""

    def __init__(self, given: Any, name: str) -> None:
        wanted = f"{name} must be Features, an open dataset or a list of (atoms, features) arrays"
        try:
            self._arrays = [
                np.atleast_2d(x.todense() if hasattr(x, "todense") else x) for x in given
            ]
        except (TypeError, ValueError) as error:
            raise InputError(f"{wanted} ({error})") from None
        for index, array in enumerate(self._arrays):
            if array.ndim != 2 or array.dtype.kind not in "biuf":
                raise InputError(
                    f"{wanted}, but item {index} is {array.dtype} of shape {array.shape}"
                )
            if array.shape[1] != self.n_features:
                widths = f"{array.shape[1]} features, but structure 0 has {self.n_features}"
                raise InputError(f"structure {index} of {name} has {widths}")
        self.offsets, self.numbers = offsets_from([len(array) for array in self._arrays]), None
        self.ids = np.arange(len(self)).astype("T")

    @property
    def n_features(self) -> int:
        return self._arrays[0].shape[1] if self._arrays else 0

    def __getitem__(self, span: slice) -> Features:
        cuts = self.offsets[span.start : span.stop + 1]
        return Features.unchecked(
            np.asarray(np.concatenate(self._arrays[span])), cuts - cuts[0], None
        )


class Side:
    """One collection, checked and cut into blocks."""

    def __init__(self, kernel: Any, given: Any, name: str, threads: int | None) -> None:
        self.rows = given if isinstance(given, Rows) else _Listed(given, name)
        self.kernel, self.name, self.threads = kernel, name, threads
        self.sizes = np.diff(self.rows.offsets)
        limit = np.inf if kernel.block_type is MeanBlock else MAX_ATOMS
        for index in np.flatnonzero((self.sizes == 0) | (self.sizes > limit)):
            amount = f"more than the limit of {MAX_ATOMS}" if self.sizes[index] else "no"
            raise InputError(f"{self.describe(index)} has {amount} atoms")
        if len(self) and not self.rows.n_features:
            raise InputError(f"the rows of {name} have no features")
        if kernel.match_species and len(self) and self.rows[0:1].numbers is None:
            raise InputError(
                f"match_species needs the atomic numbers of {name}: pass Features with numbers"
            )
        self._kept: dict[tuple[int, int], Any] = {}
        self._kept_values, self._reading = 0, threading.Lock()
        self._selves = np.full(len(self), np.nan)

    def __len__(self) -> int:
        return len(self.sizes)

    def spans(self, within: slice = slice(None)) -> list[slice]:
        rows = _BLOCK_VALUES // max(self.rows.n_features, 1)
        return [
            slice(start, min(start + BLOCK_STRUCTURES, span.stop))
            for span in spans(self.rows.offsets, rows, *within.indices(len(self))[:2])
            for start in range(span.start, span.stop, BLOCK_STRUCTURES)
        ]

    def describe(self, index: Any) -> str:
        name = self.rows.ids[index]
        return f"structure {name} of {self.name}" if name == str(index) else f"structure {name}"

    def block(self, span: slice) -> Any:
        if (key := (span.start, span.stop)) in self._kept:
            return self._kept[key]
        with self._reading:
            features = self.rows[span]
        try:
            block = self.kernel.block_type(self.kernel, features, self.threads)
        except RowError as error:
            index, atom = error.args
            reason = f"atom {atom} has a feature that is NaN, infinite or too large to square"
            raise InputError(f"{self.describe(span.start + index)}: {reason}") from None
        rows = len(features) if isinstance(block, MeanBlock) else len(features.values)
        values = rows * features.n_features
        if self._kept_values + values <= _KEPT_VALUES:
            self._kept[key], self._kept_values = block, self._kept_values + values
        return block

    def selves(self, span: slice, block: Any = None) -> np.ndarray:
        """K(A, A) of each structure, before normalising."""
        if np.isnan(self._selves[span]).any():
            block = block or self.block(span)
            values = block.against(block, "diagonal", self.threads)[:, 0]
            for index in span.start + np.flatnonzero(~np.isfinite(values)):
                raise failure(values[index - span.start], self.describe(index), "itself")
            self._selves[span] = values * self.sizes[span] ** 2 if self.kernel.summed else values
        return self._selves[span]

    def scales(self, span: slice, block: Any) -> np.ndarray:
        selves = self.selves(span, block)
        for index in span.start + np.flatnonzero(selves <= 0):
            raise InputError(
                f"{self.describe(index)} has a similarity of {self._selves[index]:g} to itself, so "
                "it cannot be normalised; use the cosine metric, or normalize=False"
            )
        return 1 / np.sqrt(selves)


def failure(value: float, first: str, second: str) -> InputError:
    if np.isnan(value):
        return ConvergenceError(f"REMatch did not converge for {first} against {second}")
    return InputError(f"the metric is not finite for {first} against {second}")
