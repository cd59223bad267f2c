"""Some frames of an XYZ text, with the means to quote from them and to mark them as bad."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...errors import StructureError
from ..items import bad

_LINE, _WORD = re.compile(rb"[^\n]*"), re.compile(rb"[^\0- ]*")


@dataclass
class Excerpt:
    text: np.ndarray
    frames: np.ndarray
    ids: np.ndarray
    line_of: Callable[[Any, int], int]  # from a frame and a position in the text
    errors: dict[int, StructureError] = field(default_factory=dict)

    def string(self, start: int, end: int) -> str:
        return self.text[start:end].tobytes().decode(errors="replace").replace("\0", " ").strip()

    def _matched(self, pattern: re.Pattern[bytes], at: int) -> str:
        match = pattern.match(self.text.data, at)
        return self.string(*match.span()) if match else ""

    def line(self, at: int) -> str:
        return self._matched(_LINE, at)

    def word(self, at: int) -> str:
        return self._matched(_WORD, at)

    def place(self, index: int, at: int) -> str:
        return f"{self.ids[index]}: line {self.line_of(self.frames[index], at)}"

    def reject(self, index: int, at: int, reason: object) -> None:
        """Only a frame's first fault is kept."""
        if index not in self.errors:
            line = self.line_of(self.frames[index], at)
            self.errors[index] = bad(self.ids[index], f"line {line}: {reason}")
