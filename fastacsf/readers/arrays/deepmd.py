"""DeePMD-kit systems: a folder with `type.raw`, and frames as `.raw` text or in `set.*` folders."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from ...errors import InputError
from ..ambiguity import needs_types
from ..items import Item, bad
from ..options import Options
from ..source import Source
from .conformers import Array, Group, run_of
from .npy import Npy
from .runs import Run, Runs

_OF_THE_SYSTEM = ("type", "type_map")
_PER_ATOM = ("coord", "force", "atom", "aparam", "spin", "real_atom_types")
# These may cover only the atoms of some types, which the training input names and the data do not.
_NUMBERS_AN_ATOM = {"atomic_dipole": 3, "atomic_polarizability": 9}


def is_system(folder: Path) -> bool:
    return (folder / "type.raw").is_file()


def belongs(name: str) -> bool:
    return name.endswith(".raw") or name.startswith("set.") or name == "nopbc"


def files_of(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.raw"), *folder.glob("set.*/*.npy"), *folder.glob("nopbc")])


class _Shaped:
    """An array with a flat row for each frame, with those rows given another shape."""

    def __init__(self, flat: Array, *row_shape: int) -> None:
        self._flat, self.dtype, self.shape = flat, flat.dtype, (flat.shape[0], *row_shape)

    def __getitem__(self, rows: slice | tuple[()]) -> np.ndarray:
        return self._flat[rows].reshape(-1, *self.shape[1:])


class _Unusable:
    """An array that does not fit the atoms, which matters only if it is asked for."""

    def __init__(self, flat: Array, reason: str) -> None:
        self._reason, self.dtype, self.shape = reason, flat.dtype, flat.shape

    def __getitem__(self, rows: slice | tuple[()]) -> np.ndarray:
        raise InputError(self._reason)


class _Named:
    """Type ids as the names that `type_map.raw` gives them."""

    def __init__(self, types: Array, names: list[str] | None) -> None:
        self._types, self._names, self.shape, self.dtype = types, names, types.shape, np.dtype(str)

    def __getitem__(self, rows: slice | tuple[()]) -> np.ndarray:
        types = self._types[rows].astype(np.int64)
        if self._names is None:
            return types.astype(str)
        if types.size and not 0 <= types.min() <= types.max() < len(self._names):
            raise InputError("an atom is virtual, or its type is not in type_map.raw")
        return np.array(self._names)[types]


def _by_atom(name: str, flat: Array, atoms: int) -> Array:
    width = math.prod(flat.shape[1:])
    each = _NUMBERS_AN_ATOM.get(name, width // max(atoms, 1))
    if width != each * atoms:
        return _Unusable(flat, f"{name} has {width} numbers a frame, for {atoms} atoms")
    return _Shaped(flat, atoms) if each == 1 else _Shaped(flat, atoms, each)


def _group(source: Source, prefix: str, flat: dict[str, Array], names: list[str] | None) -> Group:
    types = np.loadtxt(source.path / "type.raw", np.int64, ndmin=1).ravel()
    arrays = {
        name: _by_atom(name, array, len(types)) if name.startswith(_PER_ATOM) else array
        for name, array in flat.items()
    }
    if "coord" not in arrays:
        raise bad(prefix[:-1], "there is no coord.raw or coord.npy")
    if arrays["coord"].shape[1:] != (len(types), 3):
        raise bad(prefix[:-1], f"coord does not hold 3 numbers for each of {len(types)} atoms")
    if (source.path / "nopbc").exists():
        arrays.pop("box", None)
    elif "box" not in arrays:
        raise bad(prefix[:-1], "there is neither a box nor a file named nopbc")
    if "force" in arrays:
        arrays["forces"] = arrays["force"]
    arrays["species"] = _Named(arrays.pop("real_atom_types", types), names)
    return Group(prefix, arrays, arrays["coord"], "angstrom")


def _read_unnamed(run: Run, wanted: range, options: Options) -> Iterator[Item]:
    if not options.maps_type_ids:
        raise needs_types("there is no type_map.raw to name the atom types", "0=O,1=H")
    return run.read(wanted, options)


def _sets(source: Source) -> Iterator[tuple[str, dict[str, Array]]]:
    """The prefix of each set's ids, and its arrays. `.raw` files beside sets only repeat them."""
    name, sets = source.name.rstrip("/"), sorted(source.path.glob("set.*"))
    for folder in sets:
        with ExitStack() as opened:
            files = {
                p.stem: opened.enter_context(p.open("rb")) for p in sorted(folder.glob("*.npy"))
            }
            yield f"{name}:{folder.name}/", {stem: Npy(stem, file) for stem, file in files.items()}
    if not sets:
        paths = (p for p in sorted(source.path.glob("*.raw")) if p.stem not in _OF_THE_SYSTEM)
        yield f"{name}:", {path.stem: np.loadtxt(path, ndmin=2) for path in paths}


def _runs(source: Source) -> Iterator[Run]:
    type_map = source.path / "type_map.raw"
    names = type_map.read_text().split() if type_map.exists() else None
    for prefix, flat in _sets(source):
        run = run_of(_group(source, prefix, flat, names))
        yield run if names else run._replace(read=partial(_read_unnamed, run))


RUNS = Runs(_runs)
