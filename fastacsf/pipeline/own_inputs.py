"""What carries over to a new job from feature files, as its inputs or as the folder it extends."""

import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..acsf.descriptor import ACSF
from ..data.rows import Rows
from ..data.structures import TEXT, Structures, is_atoms
from ..errors import InputError
from ..readers.front import read
from ..readers.items import Item
from ..readers.options import Layout
from ..store.dataset import Dataset
from ..store.file import is_ours
from ..store.manifest import Run, Settings, is_manifest, read_runs
from ..version import __version__

logger = logging.getLogger("fastacsf")


def is_output(path: str | PathLike[str]) -> bool:
    with suppress(InputError):  # whoever reads it will say what is wrong
        return is_manifest(Path(path)) or is_ours(Path(path))
    return False


class Inherited(NamedTuple):
    descriptors: tuple[ACSF, ...] = ()
    shared_labels: tuple[str, ...] = ()
    unshared_labels: Collection[str] = ()

    @classmethod
    def of(cls, paths: Sequence[str | PathLike[str]]) -> "Inherited":
        """Nothing, unless all of the paths are feature files or folders."""
        if not paths or not all(map(is_output, paths)):
            return cls()
        descriptors, labels = list[ACSF](), list[tuple[str, ...]]()
        for path in paths:
            with Dataset(path) as data:
                descriptors.append(data.acsf)
                labels.append(data.labels)
        shared = tuple(name for name in labels[0] if all(name in each for each in labels))
        return cls(tuple(dict.fromkeys(descriptors)), shared, set().union(*labels) - set(shared))

    @property
    def labels(self) -> tuple[str, ...]:
        if self.unshared_labels:
            logger.warning(
                "only some inputs have %s; to keep that too, name it in --keep with --missing nan",
                ", ".join(sorted(self.unshared_labels)),
            )
        return self.shared_labels

    @property
    def acsf(self) -> ACSF | None:
        if len(self.descriptors) > 1:
            raise InputError("the inputs were made with different descriptors; say which to use")
        return self.descriptors[0] if self.descriptors else None


def as_in_folder(folder: Path, given: Settings) -> Settings:
    """The settings, with the folder's own in place of those that were not given."""
    stored = read_runs(folder)[0].settings if is_manifest(folder) else {}
    if isinstance(stored.get("centers"), str) and given["centers"] is None:
        raise InputError(f"the centres in {folder} were chosen by a function; give it again")
    return {
        name: stored.get(name, value) if value is None or value is False else value
        for name, value in given.items()
    }


def label_layouts(folder: Path) -> dict[str, Layout]:
    """The type and shape that each of a folder's labels has, which an append must keep."""
    if not is_manifest(folder):
        return {}
    with Dataset(folder) as data:
        none = data.structures([])
    return {
        name: Layout(per_atom, values.shape[1:], values.dtype == TEXT)
        for per_atom, labels in ((False, none.properties), (True, none.atom_properties))
        for name, values in labels.items()
    }


def _is_alike(old: Structures, new: Structures) -> bool:
    return (
        old.label_layout() == new.label_layout()
        and np.array_equal(old.numbers, new.numbers)
        and np.array_equal(old.pbc, new.pbc)
        and np.allclose(old.positions, new.positions)
        and np.allclose(old.cells, new.cells)
    )


def check_read_alike(run: Run, reread: Callable[[int], Iterable[Item]]) -> None:
    """Another release may have read the input otherwise, and its parts must not mix with ours.

    `reread(index)` gives the input of a part.
    """
    missing, stored = set(run.missing()), None
    index = next((index for index in range(len(run)) if index not in missing), None)
    if index is None or not missing:
        return
    with suppress(InputError), Dataset(run.part_path(index)) as part:  # a damaged one is remade
        if (version := part.outputs[0].attributes["version"]) != __version__:
            stored = part.structures(slice(0, 1))
    if not stored:
        return
    ours = next((item[:1] for item in reread(index) if isinstance(item, Structures)), stored)
    if not _is_alike(stored, ours):
        raise InputError(
            f"{run.folder} was begun by fastacsf {version}, which read {stored.ids[0]} "
            "differently; start it afresh with --overwrite"
        )


def origins(inputs: object, output: str | PathLike[str], append: bool) -> list[str | PathLike[str]]:
    """The paths that a job may inherit from."""
    if append and is_manifest(Path(output)):
        return [output]
    listed = inputs if isinstance(inputs, list | tuple) else [inputs]
    return [path for path in listed if isinstance(path, str | PathLike)]


def open_rows(given: Any, acsf: ACSF | None, keep: Iterable[str] = ()) -> Rows:
    """Rows as they are, or feature files opened, or with `acsf`, the lazy rows of structures."""
    if isinstance(given, Rows):
        if acsf is not None:
            raise InputError("these rows are already made, so they take no descriptor")
        return given
    if acsf is None:
        first = next(iter(given), None) if isinstance(given, list | tuple) else given
        if isinstance(first, Structures) or is_atoms(first):
            raise InputError("these are structures and not rows, so give a descriptor as acsf")
        return Dataset(given)
    return acsf.lazy(read(given, keep) if origins(given, "", append=False) else given)
