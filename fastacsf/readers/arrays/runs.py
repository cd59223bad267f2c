"""A file of arrays as consecutive runs of structures, which is all that reading by range needs."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..items import Item, between, library_errors
from ..options import Options
from ..source import Source

ATOMS_AT_ONCE = 1 << 17


class Run(NamedTuple):
    """`read` takes the numbers of the wanted structures within the run."""

    structures: int
    atoms: int
    read: Callable[[range, Options], Iterator[Item]]


class Runs(NamedTuple):
    """Counts and reads a format, given the function that lists a source's runs."""

    of: Callable[[Source], Iterator[Run]]

    def count_frames(self, source: Source) -> int:
        with library_errors(source.name):
            return sum(run.structures for run in self.of(source))

    def count_atoms(self, source: Source) -> int:
        with library_errors(source.name):
            return sum(run.atoms for run in self.of(source))

    def read(self, source: Source, options: Options, wanted: range) -> Iterator[Item]:
        first = 0
        for run in self.of(source):
            if inside := between(wanted, first, first + run.structures):
                rows = range(inside[0] - first, inside[-1] - first + 1, inside.step)
                yield from run.read(rows, options)
            first += run.structures
            if first >= wanted.stop:
                return
