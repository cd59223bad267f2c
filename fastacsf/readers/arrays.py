"""Files of arrays, whose structures can be counted and reached without reading those before."""

import io
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import h5py
import numpy as np

from ..data.ragged import spans
from ..errors import InputError
from ..store.dataset import Dataset
from . import conformers
from .items import Item, bad, library_errors, missing_label
from .options import Options
from .source import Source

_ATOMS_AT_ONCE = 1 << 17


class _Run(NamedTuple):
    structures: int
    atoms: int
    read: Callable[[int, int, Options], Iterator[Item]]


def _read_features(data: Dataset, start: int, stop: int, options: Options) -> Iterator[Item]:
    absent = [name for name in options.keep if name not in data.labels]
    for span in spans(data.atom_offsets, _ATOMS_AT_ONCE, start, stop):
        batch = data.structures(span, [] if absent else options.keep)
        yield from (
            (missing_label(i, absent[0], data.labels) for i in batch.ids) if absent else [batch]
        )


def _run_of(group: conformers.Group) -> _Run:
    if group.positions.ndim != 3 and group.positions.size:
        shape = group.positions.shape
        raise bad(group.prefix[:-1], f"positions have shape {shape}, not (conformers, atoms, 3)")
    count, atoms = group.size
    return _Run(count, count * atoms, partial(conformers.read_group, group))


def _runs(source: Source) -> Iterator[_Run]:
    seekable: Any = source.path
    if source.member is not None or source.compression:
        with source.open() as stream:
            seekable = io.BytesIO(stream.read())
    if source.plain_name.lower().endswith(".npz"):
        with np.lib.npyio.NpzFile(seekable, allow_pickle=False) as archive:
            yield from map(_run_of, conformers.npz_groups(source, archive))
        return
    if source.plain_name:
        with h5py.File(seekable, locking=False) as file:
            if "format_version" not in file.attrs:
                yield from map(_run_of, conformers.hdf5_groups(source, file))
                return
    with Dataset(seekable) as data:
        yield _Run(len(data), int(data.atom_offsets[-1]), partial(_read_features, data))


def count(source: Source) -> tuple[int, int]:
    """The number of structures and of atoms."""
    with library_errors(source.name):
        sizes = [run[:2] for run in _runs(source)]
    return sum(size[0] for size in sizes), sum(size[1] for size in sizes)


def read(
    source: Source, options: Options, start: int = 0, stop: int = sys.maxsize
) -> Iterator[Item]:
    passed, any_run = 0, False
    for run in _runs(source):
        yield from run.read(max(start - passed, 0), min(stop - passed, run.structures), options)
        passed, any_run = passed + run.structures, True
        if passed >= stop:
            return
    if not any_run:
        raise InputError("the layout is none of ANI, SPICE, MD17 or fastacsf's own")
