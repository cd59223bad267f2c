"""From sources to one stream of items, with the options that apply to every format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from ..data.structures import Structures
from ..errors import InputError, StructureError
from .ambiguity import NeedsOptionError, asking_about
from .archives import is_archive, members
from .cells import with_cell
from .formats import XYZ, by_suffix, format_of
from .items import Item, bad, between, length_of, library_errors
from .options import EVERY_FRAME, Options
from .source import Source
from .xyz import stream as xyz


def guarded(name: str, read: Callable[[], Iterable[Item]]) -> Iterator[Item]:
    """A fault of a whole file becomes its last item, so that the next file can still be read."""
    try:
        with asking_about(name), library_errors(name):
            yield from read()
    except NeedsOptionError:
        raise
    except InputError as error:
        yield error if isinstance(error, StructureError) else bad(name, error)


def _count(source: Source, options: Options) -> int:
    chosen = format_of(source)
    if chosen.count_frames:
        return chosen.count_frames(source)
    if chosen.scanner:
        return sum(len(starts) for starts, _ in chosen.scanner.frame_starts(source))
    plain = replace(options, keep=(), on_labels=None)
    items = guarded(source.name, partial(chosen.read, source, plain, EVERY_FRAME))
    return sum(map(length_of, items))


def wanted_frames(source: Source, options: Options) -> range:
    return options.wanted(partial(_count, source, options))


def _read_file(source: Source, options: Options, within: range) -> Iterator[Item]:
    if source.rereadable and not source.size:
        raise InputError("the file holds no structure")
    chosen = format_of(source)
    wanted = between(wanted_frames(source, options), within.start, within.stop)
    done = 0
    for item in chosen.read(source, options, wanted):
        frames = wanted[done : done + length_of(item)]
        done += length_of(item)
        if isinstance(item, Structures) and not chosen.scanner:  # a scanner applies these itself
            item = with_cell(item, options.cell, frames)
            if not chosen.names_atoms:
                item = options.renamed(item)
        yield item
    if not done and 0 in wanted:
        raise InputError("the file holds no structure")


def _read_one(source: Source, options: Options, within: range) -> Iterator[Item]:
    if is_archive(source):
        is_empty = True
        for item in read_sources(members(source), options):
            is_empty = False
            yield item
        if is_empty and options.frames is None:
            raise InputError("the archive holds no structure")
    elif format_of(source) is XYZ and not options.counts_from_the_end:
        yield from _read_file(source, options, within)
    else:
        with source.on_disk() as copy:
            yield from _read_file(copy, options, within)


def read_source(source: Source, options: Options, within: range = EVERY_FRAME) -> Iterator[Item]:
    """Those of the chosen frames that lie in a range."""
    return guarded(source.name, partial(_read_one, source, options, within))


def read_sources(sources: Iterable[Source], options: Options) -> Iterator[Item]:
    def can_be_joined(source: Source) -> bool:
        return options.frames is None and by_suffix(source) is XYZ

    for joined, run in groupby(sources, key=can_be_joined):
        if joined:
            yield from xyz.read_many(run, options)
        else:
            for source in run:
                yield from read_source(source, options)


def check_types_apply(sources: Sequence[Source], options: Options) -> None:
    if not options.types or options.renames:
        return
    if not any(is_archive(source) or format_of(source).names_atoms for source in sources):
        raise NeedsOptionError(
            f"{sources[0].name}: the input states its elements, so --types can only rename them, "
            "as in --types Na=K"
        )


def fix_layouts(sources: Sequence[Source], options: Options) -> None:
    """Read from the start until each kept label has been met, which fixes its type and shape."""
    if all(name in options.layouts for name in options.keep):
        return
    for _ in read_sources(sources, options):
        if all(name in options.layouts for name in options.keep):
            return


def read_input(sources: Sequence[Source], options: Options) -> Iterator[Item]:
    """All items of a whole input."""
    if options.missing == "nan" and all(source.rereadable for source in sources):
        fix_layouts(sources, options)
    is_empty = True
    for item in read_sources(sources, options):
        is_empty = is_empty and not length_of(item)
        yield item
    if is_empty:
        raise options.nothing_chosen()
