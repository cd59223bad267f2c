"""Chooses the reader for each source, and gives one stream of items."""

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any

from ..errors import InputError, StructureError
from . import arrays, n2p2, sdf, through_ase, xyz
from .finding import is_archive, members
from .items import Item, bad, library_errors
from .options import NeedsOptionError, Options
from .source import Source

_BY_SUFFIX = {
    **dict.fromkeys(("xyz", "extxyz", "exyz", "trj"), xyz),
    **dict.fromkeys(("h5", "hdf5", "hdf", "npz"), arrays),
    **dict.fromkeys(("sdf", "sd", "mol"), sdf),
}


def reader_of(source: Source) -> Any:
    """The module that reads a source."""
    name = source.plain_name.lower()
    if not name:
        return arrays
    if not source.rereadable and "." not in name:
        return xyz  # a pipe has no suffix, and its start cannot be read twice
    if "input.data" in name:
        return n2p2
    return _BY_SUFFIX.get(name.rpartition(".")[2], through_ase)


def guarded(name: str, read: Callable[[], Iterable[Item]]) -> Iterator[Item]:
    """A fault of a whole file becomes its last item, so that the next file can still be read."""
    try:
        with library_errors(name):
            yield from read()
    except NeedsOptionError:
        raise
    except InputError as error:
        yield error if isinstance(error, StructureError) else bad(name, error)


def _read_one(source: Source, options: Options) -> Iterator[Item]:
    if is_archive(source):
        items = read_sources(members(source), options)
    else:
        items = reader_of(source).read(source, options)
    if (first := next(items, None)) is None:
        raise InputError("the file holds no structure")
    yield first
    yield from items


def read_sources(sources: Iterable[Source], options: Options) -> Iterator[Item]:
    for is_xyz, run in groupby(sources, key=lambda source: reader_of(source) is xyz):
        if is_xyz:
            yield from xyz.read(run, options)
        else:
            for source in run:
                yield from guarded(source.name, lambda: _read_one(source, options))  # noqa: B023
