"""The only calls into ASE's readers.

Once MPI is loaded, ASE reads on rank 0 alone and broadcasts what it found, unless told not to.
Each of our ranks reads another file, so it would get the wrong structures or wait for ever.
"""

import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from ..errors import InputError, require

if TYPE_CHECKING:
    from ase import Atoms
    from ase.db.core import Database
    from ase.io.trajectory import TrajectoryReader


def format_name(path: Path) -> str | None:
    from ase.io.formats import UnknownFileTypeError, filetype, ioformats

    try:
        name = filetype(str(path.absolute()))
    except UnknownFileTypeError:
        return None
    if name in ioformats and not ioformats[name].can_read:
        raise InputError(f"ASE writes the {name} format, but cannot read it; convert it to XYZ")
    return name if name in ioformats else None


def read_images(file: Path | IO[str] | IO[bytes], name: str) -> Iterator["Atoms"]:
    import ase.io

    return ase.io.iread(file, format=name, parallel=False, do_not_split_by_at_sign=True)


def read_cif(file: IO[bytes]) -> list["Atoms"]:
    """ASE drops the rows of a loop that have too few or too many values, with only a warning."""
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Wrong number")
        try:
            return list(read_images(file, "cif"))
        except (UserWarning, RuntimeError) as error:
            raise InputError(f"a loop is cut short or has a faulty row ({error})") from None


def parse_shelx(record: str) -> "Atoms":
    from ase.io.res import Res

    parsed = Res.from_string(record)
    if parsed.energy is not None:
        parsed.atoms.info["energy"] = parsed.energy
    return parsed.atoms


def potcar_symbols(poscar: Path, count: int) -> list[str] | None:
    """The elements that a POTCAR or OUTCAR beside the file names."""
    from ase.io import ParseError
    from ase.io.vasp import atomtypes_outpot

    try:
        return atomtypes_outpot(poscar, count)
    except ParseError:
        return None


def open_trajectory(path: Path) -> "TrajectoryReader":
    from ase.io.trajectory import TrajectoryReader

    return TrajectoryReader(str(path))


def _check_is_database(path: Path) -> None:
    """ASE would write its own tables into any other SQLite file."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
        if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'systems'").fetchone():
            raise InputError("this SQLite file is not one of ASE's databases")


@contextmanager
def open_database(path: Path, kind: str) -> Iterator["Database"]:
    import ase.db

    if kind == "db":
        _check_is_database(path)
    if kind != "aselmdb":
        # Outside a `with`, ASE connects anew for every row.
        with ase.db.connect(path, type=kind, use_lock_file=False, serial=True) as database:
            yield database
        return
    backend = require("ase_db_backends.aselmdb", "lmdb")
    database = backend.LMDBDatabase(str(path), use_lock_file=False, serial=True, readonly=True)
    try:
        yield database
    finally:
        database.close()
