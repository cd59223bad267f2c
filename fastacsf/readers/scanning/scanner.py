"""Streams the frames of a text in stretches: a whole file, or any range of its bytes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, NamedTuple, TypeAlias

import numpy as np

from ..items import Item, bad, between, library_errors, numbered
from ..options import EVERY_FRAME, Options
from ..source import Source
from .excerpt import Excerpt
from .records import FRAME, IMPOSSIBLE_COUNT, NOT_A_FRAME
from .text import NEWLINE, PADDING

STRETCH_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 24
_FRAMES_AT_ONCE = 1 << 14
_HOPELESS = (NOT_A_FRAME, IMPOSSIBLE_COUNT)  # no further bytes could mend these
_ALL_BYTES = range(1 << 62)

Find: TypeAlias = Callable[[np.ndarray, np.ndarray, int, np.ndarray], int]
"""`find(text, file_ends, at, frames)` delimits frames from `at` on, and returns how many."""

Parse: TypeAlias = Callable[[Excerpt], Iterator[Item]]


def frames_in(text: np.ndarray, file_ends: np.ndarray, find: Find) -> Iterator[np.ndarray]:
    at = 0
    while True:
        frames = np.empty(min(_FRAMES_AT_ONCE, len(text) // 2), FRAME)
        frames = frames[: find(text, file_ends, at, frames)]
        if not len(frames):
            return
        at = int(frames[-1]["end"])
        yield frames


def newlines(text: np.ndarray) -> int:
    return int(np.count_nonzero(text == NEWLINE))


class Stretches:
    """Reads a stream a stretch at a time. `text` begins at the byte `position` of the file."""

    def __init__(
        self, source: Source, stream: IO[bytes], head: bytes = b"", span: range = _ALL_BYTES
    ) -> None:
        self._source, self._stream, self._stop = source, stream, span.stop
        self._capacity, self._filled = max(STRETCH_BYTES, len(head)), len(head)
        self.text, self.position = np.empty(self._capacity + 1 + PADDING, np.uint8), span.start
        self.text[: len(head)] = np.frombuffer(head, np.uint8)
        # Only messages need line numbers, so a file that can seek is reread for them on demand.
        self._counts_in_passing = bool(source.compression) or not source.rereadable
        self._line, self._counted = 1, 0

    def line_of(self, file: int, at: int) -> int:
        if self._counted < self.position:
            with self._source.open() as stream:
                stream.seek(self._counted)
                for start in range(self._counted, self.position, STRETCH_BYTES):
                    self._line += stream.read(min(STRETCH_BYTES, self.position - start)).count(
                        b"\n"
                    )
            self._counted = self.position
        return self._line + newlines(self.text[: min(at, self._filled)])

    def _fill(self) -> None:
        name, wanted = self._source.name, min(self._capacity, self._stop - self.position)
        with library_errors(
            f"{name}, after line {self._line}" if self._counts_in_passing else name
        ):
            while self._filled < wanted:
                received = self._stream.readinto(self.text[self._filled : wanted].data)  # type: ignore[attr-defined]
                if not received:
                    return
                self._filled += received

    def _last_line_end(self) -> int:
        for reach in (1 << 12, MAX_LINE_BYTES):
            start = max(self._filled - reach, 0)
            if (at := self.text[start : self._filled].tobytes().rfind(b"\n")) >= 0 or not start:
                return start + at + 1
        reason = f"a line is longer than {MAX_LINE_BYTES >> 20} MiB, or lines end in a bare CR"
        raise bad(self._source.name, reason)

    def _advance(self, used: int) -> None:
        if self._counts_in_passing:
            self._line, self._counted = self.line_of(0, used), self.position + used
        rest = self.text[used : self._filled]
        self.position, self._filled = self.position + used, len(rest)
        if len(rest) > self._capacity // 2:
            self._capacity *= 2
            self.text = np.empty(self._capacity + 1 + PADDING, np.uint8)
        self.text[: len(rest)] = rest

    def frames(self, find: Find, first: int = 0) -> Iterator[np.ndarray]:
        """Whole frames, numbered from `first`. They lie in `text` until the next are taken."""
        while True:
            self._fill()
            is_last, used = self._filled < self._capacity, 0
            end = self._filled + 1 if is_last else self._last_line_end()
            self.text[self._filled :][: 1 + PADDING] = NEWLINE
            for frames in frames_in(self.text, np.array([end]), find):
                # The next stretch may hold more of a frame that reaches the end of this one.
                if (
                    not is_last
                    and frames[-1]["end"] >= end
                    and frames[-1]["fault"] not in _HOPELESS
                ):
                    frames = frames[:-1]
                if len(frames):
                    frames["number"] = np.arange(first, first + len(frames))
                    first, used = first + len(frames), int(frames[-1]["end"])
                    yield frames
            if is_last:
                return
            self._advance(used)

    def items(
        self, find: Find, parse: Parse, prefix: str, wanted: range = EVERY_FRAME, first: int = 0
    ) -> Iterator[Item]:
        """Frames that are not wanted are only delimited."""
        for frames in self.frames(find, first):
            start = int(frames[0]["number"])
            if inside := between(wanted, start, start + len(frames)):
                chosen = frames[inside[0] - start : inside[-1] - start + 1 : inside.step].copy()
                ids = numbered(prefix, chosen["number"])
                yield from parse(Excerpt(self.text, chosen, ids, self.line_of))
            if start + len(frames) >= wanted.stop:
                return


class Scanner(NamedTuple):
    """A text format whose frames can be found without converting their numbers."""

    find: Find
    parser: Callable[[Source, Options], Parse]
    seek_frame: Callable[[IO[bytes]], int | None]
    """From the start of any line of a file, reads on to a frame, and gives that frame's byte."""

    def read(self, source: Source, options: Options, wanted: range) -> Iterator[Item]:
        parse = self.parser(source, options)
        with source.open() as stream:
            yield from Stretches(source, stream).items(self.find, parse, f"{source.name}:", wanted)

    def frame_starts(self, source: Source) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The first byte and the number of atoms of every frame, some frames at a time."""
        with source.open() as stream:
            stretches = Stretches(source, stream)
            for frames in stretches.frames(self.find):
                yield stretches.position + frames["start"], frames["atoms"] * (frames["fault"] == 0)

    def _next_start(self, stream: IO[bytes], size: int, position: int) -> int:
        if not 0 < position < size:
            return min(position, size)
        stream.seek(position)
        stream.readline(MAX_LINE_BYTES)
        found = self.seek_frame(stream)
        return size if found is None else found

    def read_bytes(self, source: Source, options: Options, span: range) -> Iterator[Item]:
        """The frames that begin in a range of a plain file. Adjoining ranges share and miss none.

        A frame's number in the file is not known here, so ids take the form `name@byte:index`.
        """
        with source.open() as stream:
            next_start = partial(self._next_start, stream, source.size)
            span = range(next_start(span.start), next_start(span.stop))
            prefix = f"{source.name}@{span.start}:" if span.start else f"{source.name}:"
            stream.seek(span.start)
            stretches = Stretches(source, stream, span=span)
            yield from stretches.items(self.find, self.parser(source, options), prefix)

    def read_frames(
        self, source: Source, options: Options, span: range, wanted: range
    ) -> Iterator[Item]:
        """The wanted frames of a range of bytes that begins with the first of them."""
        with source.open() as stream:
            stream.seek(span.start)
            stretches, parse = Stretches(source, stream, span=span), self.parser(source, options)
            yield from stretches.items(self.find, parse, f"{source.name}:", wanted, wanted.start)
