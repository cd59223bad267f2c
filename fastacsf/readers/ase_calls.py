"""The only calls into ASE's readers.

Once MPI is loaded, ASE reads on rank 0 alone and broadcasts what it found, unless told not to.
Each of our ranks reads another file, so it would get the wrong structures or wait for ever.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

if TYPE_CHECKING:
    from ase import Atoms
    from ase.db.row import AtomsRow


def read_images(file: Path | IO[str], format_name: str) -> Iterator["Atoms"]:
    import ase.io

    return ase.io.iread(file, format=format_name, parallel=False, do_not_split_by_at_sign=True)


def read_image(file: Path | IO[str], format_name: str) -> "Atoms":
    import ase.io

    return ase.io.read(file, format=format_name, parallel=False, do_not_split_by_at_sign=True)


def database_rows(path: Path, kind: str) -> Iterator["AtomsRow"]:
    import ase.db

    return ase.db.connect(path, type=kind, use_lock_file=False, serial=True).select()
