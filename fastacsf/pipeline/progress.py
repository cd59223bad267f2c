"""A progress bar on a terminal, and a sparse line in a batch log."""

import logging
import sys
import time

from tqdm import tqdm

logger = logging.getLogger("fastacsf")

_FIRST_LINE_SECONDS, _LONGEST_SILENCE = 10, 600


class Progress:
    """`total` may be an estimate, or None if there is not even that."""

    def __init__(self, total: float | None, unit: str, show: bool) -> None:
        self._total, self._unit, self._done = total, unit, 0
        self._start, self._next_line = time.monotonic(), _FIRST_LINE_SECONDS * 1.0
        self._bar = None
        if show and sys.stderr.isatty():
            self._bar = tqdm(total=total, unit=f" {unit}", unit_scale=True, leave=False)

    def advance(self, amount: int) -> None:
        self._done += amount
        total = self._total and max(self._total, self._done)
        if self._bar is not None:
            self._bar.total = total
            self._bar.update(amount)
        elif (elapsed := time.monotonic() - self._start) > self._next_line:
            self._next_line = elapsed + min(elapsed, _LONGEST_SILENCE)
            share = f", about {self._done / total:.0%}," if total else ""
            logger.info("%s %s%s after %.0f s", f"{self._done:,}", self._unit, share, elapsed)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
