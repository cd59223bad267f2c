"""The table of formats. To add a format, write its reader and give it an entry in `FORMATS`."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from . import databases, n2p2, sdf, through_ase, vasp
from .arrays import deepmd, hdf5, npz, own
from .arrays.runs import Runs
from .biomolecules import gro, pdb
from .framewise import Reader, framewise
from .items import Item
from .lammps import data as lammps_data
from .lammps import dump as lammps_dump
from .options import Options
from .scanning.scanner import Scanner
from .source import Source
from .xyz import stream as xyz
from .xyz.frames import TINKER


class Format(NamedTuple):
    """How a format is read, and how it is recognised.

    A suffix settles the format. Failing that, `content` is looked for in the first bytes, and
    failing that, `pattern` in the lower-case name.
    """

    name: str
    read: Reader
    suffixes: tuple[str, ...] = ()
    content: bytes | None = None
    pattern: str | None = None
    holds: Callable[[Path], bool] | None = None
    """For a format that is a folder: whether this folder is one."""
    count_frames: Callable[[Source], int] | None = None
    """The number of frames. Give it only if `read` reaches a frame without parsing those before."""
    count_atoms: Callable[[Source], int] | None = None
    """The number of atoms. Without it, jobs estimate that from the file's size."""
    scanner: Scanner | None = None
    """For text that can be read from any byte on."""
    may_lack_unit: bool = False
    """Whether the format leaves the unit of length open, so that `length_unit` can apply."""
    names_atoms: bool = False
    """Whether the reader applies `types` itself, as it must if atoms have names or type ids."""


def _scanned(name: str, scanner: Scanner, suffixes: tuple[str, ...], content: bytes) -> Format:
    return Format(
        name, scanner.read, suffixes, content, scanner=scanner, may_lack_unit=True, names_atoms=True
    )


def _arrays(name: str, runs: Runs, *suffixes: str) -> Format:
    return Format(
        name,
        runs.read,
        suffixes,
        count_frames=runs.count_frames,
        count_atoms=runs.count_atoms,
        may_lack_unit=True,
        names_atoms=True,
    )


def _refused(name: str, remedy: str, *suffixes: str, content: bytes | None = None) -> Format:
    def refuse(source: Source, options: Options, wanted: range) -> Iterator[Item]:
        raise InputError(f"fastacsf does not read the {name} format; {remedy}")

    return Format(name, refuse, suffixes, content, names_atoms=True)


def _convert_with(tool: str) -> str:
    return f"convert it to extended XYZ with {tool}"


XYZ = _scanned("XYZ", xyz.SCANNER, ("xyz", "extxyz", "exyz", "trj", "allxyz"), xyz.CONTENT)
OTHER = Format("any other that ASE reads", framewise(through_ase.any_format))

FORMATS = (
    XYZ,
    _scanned("LAMMPS dump", lammps_dump.SCANNER, ("lammpstrj",), lammps_dump.CONTENT),
    Format(
        "LAMMPS data",
        framewise(lammps_data.builds),
        content=lammps_data.CONTENT,
        may_lack_unit=True,
        names_atoms=True,
    ),
    Format(
        "n2p2",
        framewise(n2p2.builds),
        (),
        n2p2.CONTENT,
        pattern=r"input\.data",
        may_lack_unit=True,
        names_atoms=True,
    ),
    _arrays("HDF5", hdf5.RUNS, "h5", "hdf5", "hdf"),
    _arrays("NumPy", npz.RUNS, "npz"),
    _arrays("DeePMD", deepmd.RUNS)._replace(holds=deepmd.is_system, may_lack_unit=False),
    _arrays("fastacsf folder", own.RUNS)._replace(holds=own.is_output, may_lack_unit=False),
    Format("SDF", framewise(sdf.builds), ("sdf", "sd", "mol")),
    Format("PDB", framewise(pdb.builds), ("pdb", "ent"), names_atoms=True),
    Format("GROMACS", framewise(gro.builds), ("gro",), names_atoms=True),
    Format("ASE database", databases.read, ("db", "aselmdb"), count_frames=databases.count),
    Format("ASE JSON", framewise(databases.json_builds), pattern=r"\.json$"),
    Format(
        "ASE trajectory",
        through_ase.read_trajectory,
        ("traj",),
        count_frames=through_ase.count_trajectory,
    ),
    Format("VASP 4 POSCAR", framewise(vasp.unnamed), content=vasp.UNNAMED, names_atoms=True),
    Format("XDATCAR", framewise(vasp.xdatcar), pattern="xdatcar"),
    Format("OUTCAR", framewise(vasp.outcar), pattern="outcar"),
    Format("vasprun.xml", framewise(vasp.vasprun), pattern=r"vasp.*\.xml$"),
    Format("CIF", framewise(through_ase.cif), pattern=r"\.cif$"),
    Format("SHELX", framewise(through_ase.shelx), ("res", "shelx")),
    Format("XSF", framewise(through_ase.xsf), ("xsf", "axsf")),
    Format("CASTEP", framewise(through_ase.any_format), content=rb"\A\s*BEGIN header"),
    _refused("mol2", _convert_with("Open Babel"), "mol2", content=rb"(?m)^@<TRIPOS>"),
    _refused("Tinker", _convert_with("Open Babel"), "txyz", content=TINKER),
    _refused(
        "mmCIF",
        "convert it to PDB with `gemmi convert`",
        "mmcif",
        content=rb"(?m)^_(atom_site|entry|cell)\.\w",
    ),
    _refused(
        "MLIP .cfg", "convert it to POSCAR with `mlp convert-cfg`", content=rb"\A\s*BEGIN_CFG"
    ),
    _refused("pymatgen JSON", "save it as CIF with pymatgen", content=rb'"@module": ?"pymatgen'),
    _refused(
        "binary trajectory (DCD, XTC, TRR, TNG, GSD)",
        _convert_with("chemfiles or MDAnalysis, which take the elements from a topology"),
        *("dcd", "xtc", "trr", "tng", "gsd"),
    ),
    _refused("binary LAMMPS dump", "convert it with LAMMPS's binary2txt", "bin", "lammpsbin"),
)

_BY_SUFFIX = {suffix: each for each in FORMATS for suffix in each.suffixes}


def by_suffix(source: Source) -> Format | None:
    _, point, suffix = source.plain_name.lower().rpartition(".")
    return _BY_SUFFIX.get(suffix) if point else None


def by_content(source: Source) -> Format | None:
    head = b""
    with suppress(InputError):  # reading it will report the fault
        head = source.head()
    return next((each for each in FORMATS if each.content and re.search(each.content, head)), None)


def of_folder(folder: Path) -> Format | None:
    return next((each for each in FORMATS if each.holds and each.holds(folder)), None)


def format_of(source: Source) -> Format:
    if source.is_folder:
        return of_folder(source.path) or OTHER
    if found := by_suffix(source):
        return found
    name = source.plain_name.lower()
    if source.member is None and "." not in name and not source.rereadable:
        return XYZ  # a pipe has no suffix, and its start cannot be read twice
    named = (each for each in FORMATS if each.pattern and re.search(each.pattern, name))
    return by_content(source) or next(named, OTHER)
