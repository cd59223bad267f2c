"""XYZ and extended XYZ, streamed in blocks: one long file, a range of it, or many short ones."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import IO, Any

import numpy as np

from ...data.ragged import offsets_from
from ...errors import StructureError
from ..items import Item, bad, library_errors, numbered
from ..options import Options
from ..scanning.text import NEWLINE, PADDING
from ..source import Source
from .frames import FrameParser
from .scan_frames import FRAME, IMPOSSIBLE_COUNT, NOT_A_COUNT, find_frames

BLOCK_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 24
_FRAMES_AT_ONCE = 1 << 14
_HOPELESS = (NOT_A_COUNT, IMPOSSIBLE_COUNT)  # no further bytes could mend these
_COUNT_LINE = re.compile(rb"(\xef\xbb\xbf)?[ \t]*\d+[ \t\r]*\n")


def _frames_in(text: np.ndarray, file_ends: np.ndarray) -> Iterator[np.ndarray]:
    at = 0
    while True:
        frames = np.empty(min(_FRAMES_AT_ONCE, len(text) // 2), FRAME)
        frames = frames[: find_frames(text, file_ends, at, frames)]
        if not len(frames):
            return
        at = int(frames[-1]["end"])
        yield frames


def _newlines(text: np.ndarray) -> int:
    return int(np.count_nonzero(text == NEWLINE))


def _read_short_files(
    names: Sequence[str], contents: Sequence[bytes], parser: FrameParser
) -> Iterator[Item]:
    text = np.frombuffer(bytearray(b"\n").join([*contents, b"\n" * PADDING]), np.uint8)
    starts = offsets_from([len(content) + 1 for content in contents])
    prefixes, counts = np.array([f"{name}:" for name in names], "T"), np.zeros(len(names), int)

    def line_of(frame: Any, at: int) -> int:
        return 1 + _newlines(text[starts[frame["file"]] : min(at, starts[frame["file"] + 1] - 1)])

    for frames in _frames_in(text, starts[1:]):
        files = frames["file"]
        indices = counts[files] + np.arange(len(files)) - np.searchsorted(files, files)
        counts += np.bincount(files, minlength=len(counts))
        yield from parser.parse(text, frames, numbered(prefixes[files], indices), line_of)
    for file in np.flatnonzero(counts == 0).tolist():
        yield bad(names[file], "the file holds no structure")


class _LineCounter:
    """Line numbers in a file. Only messages need them, so the file is reread on demand."""

    def __init__(self, source: Source) -> None:
        self.source, self.position, self.line = source, 0, 1

    def line_at(self, position: int) -> int:
        if position > self.position:
            with self.source.open() as stream:
                stream.seek(self.position)
                for at in range(self.position, position, BLOCK_BYTES):
                    self.line += stream.read(min(BLOCK_BYTES, position - at)).count(b"\n")
            self.position = position
        return self.line


def _fill(stream: IO[bytes], buffer: np.ndarray, filled: int, wanted: int) -> int:
    while filled < wanted and (received := stream.readinto(buffer[filled:wanted].data)):  # type: ignore[attr-defined]
        filled += received
    return filled


def _last_line_end(buffer: np.ndarray, filled: int, name: str) -> int:
    for reach in (1 << 12, MAX_LINE_BYTES):
        start = max(filled - reach, 0)
        if (at := buffer[start:filled].tobytes().rfind(b"\n")) >= 0 or not start:
            return start + at + 1
    raise bad(name, f"a line is longer than {MAX_LINE_BYTES >> 20} MiB, so this is no XYZ file")


def _read_long_file(
    source: Source,
    stream: IO[bytes],
    head: bytes,
    parser: FrameParser,
    span: range | None,
) -> Iterator[Item]:
    """Read the rest of a stream, after the bytes `head`, or only a span of it."""
    position, stop = (span.start, span.stop) if span is not None else (0, 1 << 62)
    prefix = f"{source.name}@{position}:" if position else f"{source.name}:"
    capacity, filled, index = max(BLOCK_BYTES, len(head)), len(head), 0
    buffer = np.empty(capacity + 1 + PADDING, np.uint8)
    buffer[:filled] = np.frombuffer(head, np.uint8)
    # A stream that cannot be reread has its lines counted as they pass.
    counter, passing = _LineCounter(source), bool(source.compression) or not source.size
    passing |= source.member is not None

    def line_of(position: int, frame: Any, at: int) -> int:
        return counter.line_at(position) + _newlines(buffer[: min(at, filled)])

    while True:
        place = f"{source.name}, after line {counter.line}" if passing else source.name
        with library_errors(place):
            filled = _fill(stream, buffer, filled, min(capacity, stop - position))
        last = filled < capacity
        end = filled + 1 if last else _last_line_end(buffer, filled, source.name)
        buffer[filled:][: 1 + PADDING], used = NEWLINE, 0
        for frames in _frames_in(buffer, np.array([end])):
            # The next block may hold more of a frame that reaches the end of this one.
            if not last and frames[-1]["end"] >= end and frames[-1]["fault"] not in _HOPELESS:
                frames = frames[:-1]
            if len(frames):
                ids = numbered(prefix, np.arange(index, index + len(frames)))
                index, used = index + len(frames), int(frames[-1]["end"])
                yield from parser.parse(buffer, frames, ids, partial(line_of, position))
        if last:
            break
        if passing:
            counter.line, counter.position = line_of(position, None, used), position + used
        rest, position, filled = buffer[used:filled], position + used, filled - used
        if filled > capacity // 2:
            capacity *= 2
            buffer = np.empty(capacity + 1 + PADDING, np.uint8)
        buffer[:filled] = rest
    if not index and span is None:
        yield bad(source.name, "the file holds no structure")


def read(sources: Iterable[Source], options: Options) -> Iterator[Item]:
    """Short files are joined into one block, since the cost per call would dwarf their parsing."""
    parser = FrameParser(options)
    names: list[str] = []
    contents: list[bytes] = []
    waiting = 0

    def flush() -> Iterator[Item]:
        nonlocal names, contents, waiting
        if names:
            yield from _read_short_files(names, contents, parser)
        names, contents, waiting = [], [], 0

    for source in sources:
        try:
            with library_errors(source.name), source.open() as stream:
                head = stream.read(BLOCK_BYTES // 16)
                if len(head) == BLOCK_BYTES // 16:
                    yield from flush()
                    yield from _read_long_file(source, stream, head, parser, None)
                    continue
        except StructureError as error:
            yield from flush()
            yield error
            continue
        names.append(source.name)
        contents.append(head)
        waiting += len(head) + 1
        if waiting >= BLOCK_BYTES:
            yield from flush()
    yield from flush()


def _next_frame_start(stream: IO[bytes], position: int, size: int) -> int:
    """The first frame that starts a whole line after `position`, found without reading up to it."""
    if not 0 < position < size:
        return min(position, size)
    stream.seek(position)
    stream.readline(MAX_LINE_BYTES)
    after_count = True  # a lone number right after a count line is a comment
    while line := stream.readline(MAX_LINE_BYTES):
        is_count = bool(_COUNT_LINE.fullmatch(line))
        if is_count and not after_count:
            return stream.tell() - len(line)
        after_count = is_count
    return size


def read_bytes(source: Source, start: int, stop: int, options: Options) -> Iterator[Item]:
    """The frames that begin in a range of a plain file. Adjoining ranges share and miss none.

    A frame's index in the file is not known here, so ids take the form `name@byte:index`.
    """
    with source.path.open("rb") as stream:
        span = range(*(_next_frame_start(stream, at, source.size) for at in (start, stop)))
        stream.seek(span.start)
        yield from _read_long_file(source, stream, b"", FrameParser(options), span)
