"""The structures that our own feature files and folders store."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from ...data.ragged import offsets_from, spans
from ...errors import InputError
from ...store.dataset import Dataset
from ...store.file import is_ours
from ...store.manifest import MANIFEST, PART_NAME, PENDING, is_manifest
from ..ambiguity import NeedsOptionError
from ..items import Item, as_slice, bad
from ..labels import conformed
from ..options import Options
from ..source import Source
from .runs import ATOMS_AT_ONCE, Run, Runs


def belongs(name: str) -> bool:
    """Whether a folder of parts needs the file of this name."""
    return name in (MANIFEST, PENDING) or bool(PART_NAME.fullmatch(name))


def is_output(path: Path) -> bool:
    """Whether fastacsf wrote this HDF5 file or folder of parts."""
    if path.is_dir():
        first = path / "part-000000.h5"  # tells a damaged manifest of ours from a stranger's
        return is_manifest(path) or ((path / MANIFEST).exists() and is_output(first))
    with suppress(InputError):
        return is_ours(path)
    return False


def with_distinct_ids(sources: list[Source]) -> list[Source]:
    """If any of our own files share an id, all of them put their names in front of their ids."""
    ours = [s for s in sources if s.is_folder or s.name.lower().endswith((".h5", ".hdf5", ".hdf"))]
    if len(ours) < 2:
        return sources
    hashes = []
    for source in filter(lambda source: is_output(source.path), ours):
        with suppress(InputError), Dataset(source.path) as data:  # reading reports the fault
            hashes.append(np.unique(np.fromiter(map(hash, data.ids), np.int64)))
    if not hashes or len(np.unique(np.concatenate(hashes))) == sum(map(len, hashes)):
        return sources
    return [source._replace(prefixes_ids=True) for source in sources]


def _read(source: Source, data: Dataset, wanted: range, options: Options) -> Iterator[Item]:
    options.scale("angstrom")
    if options.types and not options.renames:
        raise NeedsOptionError("it states its elements, so --types can only rename them")
    present = [name for name in options.keep if name in data.labels]
    sizes = np.diff(data.atom_offsets)[as_slice(wanted)]
    for span in spans(offsets_from(sizes), ATOMS_AT_ONCE):
        batch = options.renamed(data.structures(as_slice(wanted[span]), present))
        if source.prefixes_ids:
            prefix = source.name.rstrip("/") + "/"
            batch = batch.replace(given_ids=np.strings.add(prefix, batch.ids))
        try:
            yield conformed(batch, data.labels, options)
        except InputError as error:
            yield from (bad(name, error) for name in batch.ids)


def runs_in(source: Source, path: Path) -> Iterator[Run]:
    with Dataset(path) as data:
        yield Run(len(data), int(data.atom_offsets[-1]), partial(_read, source, data))


RUNS = Runs(lambda source: runs_in(source, source.path))
