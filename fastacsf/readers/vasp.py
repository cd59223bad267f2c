"""VASP's files. ASE parses them, but it guesses elements and stops silently at a cut."""

import io
import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

from ..data.elements import SYMBOLS
from ..errors import InputError
from . import ase_calls
from .ambiguity import needs_types
from .framewise import Build, Frame
from .options import Options
from .source import Source
from .through_ase import builds_of, frame_of, text_of

UNNAMED = rb"\A.*\n([ \t]*[-+.\d].*\n){4}[ \t]*\d[\d \t]*(!.*)?\r?\n[ \t]*[SsDdCcKk](?!.*config)"
"""A POSCAR that has its counts of atoms straight after its cell, with no line of symbols."""

_COUNTS_LINE = 5
_FORMULA = re.compile(r"(?:[A-Z][a-z]?\d*\s*)+")
_TAIL_BYTES = 1 << 14


def _symbols(source: Source, title: str, count: int, options: Options) -> list[str]:
    if options.maps_type_ids:
        return [SYMBOLS[options.element(str(kind + 1))] for kind in range(count)]
    symbols = ase_calls.potcar_symbols(source.path, count)
    if symbols is None and _FORMULA.fullmatch(title.strip()):
        symbols = re.findall("[A-Z][a-z]?", title)
    if symbols is None or len(symbols) != count or not set(symbols) <= set(SYMBOLS):
        raise needs_types("this VASP 4 POSCAR does not name its elements", "1=Na,2=Cl")
    return [SYMBOLS[options.element(symbol)] for symbol in symbols]


def _poscar_frame(lines: list[str], options: Options) -> Frame:
    options.scale("angstrom")
    (atoms,) = ase_calls.read_images(io.StringIO("".join(lines)), "vasp")
    return frame_of(atoms)


def unnamed(source: Source, options: Options) -> Iterator[Build]:
    lines = text_of(source).splitlines(keepends=True)
    count = len(lines[_COUNTS_LINE].partition("!")[0].split())
    lines.insert(_COUNTS_LINE, " ".join(_symbols(source, lines[0], count, options)) + "\n")
    yield partial(_poscar_frame, lines, options)


def xdatcar(source: Source, options: Options) -> Iterator[Build]:
    """Hands ASE a frame at a time, as a POSCAR, since it would hold the whole file in memory."""
    header: list[str] = []
    with source.open_text() as stream:
        lines = (line for line in stream if line.strip() or not header)
        for line in lines:
            if not header or not line.lstrip().lower().startswith(("direct", "cartesian")):
                header = [line, *islice(stream, _COUNTS_LINE + 1)]
                line = next(stream, "")
            if len(header) <= _COUNTS_LINE + 1 or not all(map(str.isdecimal, header[-1].split())):
                raise InputError("a header is cut short, or names no elements as VASP 4's do not")
            count = sum(map(int, header[-1].split()))
            rows = list(islice(stream, count))
            if len(rows) < count or len(rows[-1].split()) < 3:
                raise InputError(f"the last frame is cut short: it should have {count} atoms")
            mode = line if line.strip() else "Direct\n"
            yield partial(_poscar_frame, [*header, mode, *rows], options)


def _ending_in(marker: bytes, name: str, source: Source, options: Options) -> Iterator[Build]:
    with source.unpacked() as path:
        with path.open("rb") as file:
            file.seek(max(path.stat().st_size - _TAIL_BYTES, 0))
            is_whole = marker in file.read()
        yield from builds_of(ase_calls.read_images(path, name), options)
    if not is_whole:
        raise InputError(
            f"the file is cut short, or VASP had not finished: it does not end in "
            f"{marker.decode()!r}. --skip-bad keeps the steps that are whole"
        )


outcar = partial(_ending_in, b"General timing and accounting", "vasp-out")
vasprun = partial(_ending_in, b"</modeling>", "vasp-xml")
