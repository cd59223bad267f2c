"""`write`: structures to a file that appears whole or not at all."""

from collections.abc import Iterable
from os import PathLike
from pathlib import Path

from ..data.structures import Structures
from ..store.claims import claim
from .xyz import write_xyz


def write(
    path: str | PathLike[str],
    structures: Structures | Iterable[Structures],
    *,
    overwrite: bool = False,
) -> None:
    claim(Path(path), overwrite)
    write_xyz(Structures.concatenate(structures), Path(path))
