"""XYZ and extended XYZ: one long file, a range of it, or many short ones."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np

from ...data.ragged import offsets_from
from ...errors import StructureError
from ..items import Item, bad, library_errors, numbered
from ..options import Options
from ..scanning import scanner
from ..scanning.excerpt import Excerpt
from ..scanning.text import PADDING
from ..source import Source
from .frames import FrameParser
from .scan_frames import find_frames
from .statements import check_holds_positions

CONTENT = rb"\A\s*\d+[ \t\r]*\n.*\n[ \t]*\w+([ \t]+[-+.\d]\S*){3}"

_COUNT_LINE = re.compile(rb"(\xef\xbb\xbf)?[ \t]*\d+[ \t\r]*\n")


def _parser(source: Source, options: Options) -> FrameParser:
    check_holds_positions(source)
    return FrameParser(options)


def _seek_frame(stream: IO[bytes]) -> int | None:
    after_count = True  # a lone number right after a count line is a comment
    while line := stream.readline(scanner.MAX_LINE_BYTES):
        is_count = bool(_COUNT_LINE.fullmatch(line))
        if is_count and not after_count:
            return stream.tell() - len(line)
        after_count = is_count
    return None


SCANNER = scanner.Scanner(find_frames, _parser, _seek_frame)


def _read_short_files(
    names: Sequence[str], contents: Sequence[bytes], parse: FrameParser
) -> Iterator[Item]:
    text = np.frombuffer(bytearray(b"\n").join([*contents, b"\n" * PADDING]), np.uint8)
    starts = offsets_from([len(content) + 1 for content in contents])
    prefixes, counts = np.array([f"{name}:" for name in names], "T"), np.zeros(len(names), int)

    def line_of(file: int, at: int) -> int:
        return 1 + scanner.newlines(text[starts[file] : min(at, starts[file + 1] - 1)])

    for frames in scanner.frames_in(text, starts[1:], find_frames):
        files = frames["file"]
        frames["number"] = counts[files] + np.arange(len(files)) - np.searchsorted(files, files)
        counts += np.bincount(files, minlength=len(counts))
        yield from parse(
            Excerpt(text, frames, numbered(prefixes[files], frames["number"]), line_of)
        )
    for file in np.flatnonzero(counts == 0).tolist():
        yield bad(names[file], "the file holds no structure")


def _read_long_file(
    source: Source, stream: IO[bytes], head: bytes, parse: FrameParser
) -> Iterator[Item]:
    items = scanner.Stretches(source, stream, head).items(find_frames, parse, f"{source.name}:")
    yield next(items, bad(source.name, "the file holds no structure"))
    yield from items


def read_many(sources: Iterable[Source], options: Options) -> Iterator[Item]:
    """Short files are joined into one text, since the cost per call would dwarf their parsing."""
    parse, longest_short_file = FrameParser(options), scanner.STRETCH_BYTES // 16
    names: list[str] = []
    contents: list[bytes] = []
    waiting = 0

    def flush() -> Iterator[Item]:
        nonlocal names, contents, waiting
        if names:
            yield from _read_short_files(names, contents, parse)
        names, contents, waiting = [], [], 0

    for source in sources:
        try:
            check_holds_positions(source)
            with library_errors(source.name), source.open() as stream:
                head = stream.read(longest_short_file)
                if len(head) == longest_short_file:
                    yield from flush()
                    yield from _read_long_file(source, stream, head, parse)
                    continue
        except StructureError as error:
            yield from flush()
            yield error
            continue
        names.append(source.name)
        contents.append(head)
        waiting += len(head) + 1
        if waiting >= scanner.STRETCH_BYTES:
            yield from flush()
    yield from flush()
