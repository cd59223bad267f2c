"""HDF5 files with a group for each molecule: ANI, SPICE, QM7-X and their like."""

import logging
from collections.abc import Iterator, Mapping

import h5py

from ...data.units import angstroms_per, is_length_unit
from ...errors import InputError
from ...store.file import opened_hdf5
from ..source import Source
from . import own
from .conformers import (
    BARE_UNITS,
    CELLS,
    POSITIONS,
    UNITS,
    Array,
    Group,
    first_of,
    run_of,
    text_of,
    units_among,
    unknown_layout,
)
from .runs import Run, Runs

logger = logging.getLogger("fastacsf")


class _Datasets(Mapping[str, Array]):
    """A group's datasets. Its names are listed once, since each look-up in HDF5 is slow."""

    def __init__(self, group: h5py.Group) -> None:
        self._group = group
        self._opened: dict[str, h5py.Dataset | None] = dict.fromkeys(group)

    def __contains__(self, name: object) -> bool:
        return name in self._opened

    def __getitem__(self, name: str) -> h5py.Dataset:
        if self._opened[name] is None:
            self._opened[name] = self._group[name]
        if not isinstance(self._opened[name], h5py.Dataset):
            raise InputError(f"{name} is not an array")
        return self._opened[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._opened)

    def __len__(self) -> int:
        return len(self._opened)


def _stated_unit(node: h5py.HLObject, names: tuple[str, ...]) -> str | None:
    attributes = node.attrs
    return next((text_of(attributes[name]) for name in attributes if name in names), None)


def _check_cell_unit(arrays: _Datasets, unit: str | None) -> None:
    name = first_of(CELLS, arrays)
    if name and (own := _stated_unit(arrays[name], BARE_UNITS)):
        of_positions = unit if unit and is_length_unit(unit) else "angstrom"
        if angstroms_per(own) != angstroms_per(of_positions):
            raise InputError(f"{name} is in {own}, and the positions are not; convert one of them")


class _Walk:
    """Finds every group that holds positions, depth first and by name, and notes what is left."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.unread: list[str] = []

    def groups(
        self, node: h5py.Group, unit: str | None = None, bare_unit: str | None = None
    ) -> Iterator[Group]:
        arrays = _Datasets(node)
        held = units_among(arrays)
        unit = _stated_unit(node, UNITS) or held[0] or unit
        bare_unit = _stated_unit(node, BARE_UNITS) or held[1] or bare_unit
        name = first_of(POSITIONS, arrays)
        if name and isinstance(positions := node[name], h5py.Dataset):
            if name == "conformations" and "dft_total_energy" in arrays:
                unit = unit or "bohr"  # SPICE 1.0 has no attribute that says so
            unit = _stated_unit(positions, BARE_UNITS) or unit
            _check_cell_unit(arrays, unit or bare_unit)
            if "coordinatesHE" in arrays and arrays["coordinatesHE"].size:
                self.unread.append(f"{node.name}/coordinatesHE")
            prefix = f"{self._source.name}:{node.name[1:]}/".replace(":/", ":")
            yield Group(prefix, arrays, positions, unit, bare_unit)
            return
        for child in sorted(arrays):
            member = node[child]
            if isinstance(member, h5py.Group):
                yield from self.groups(member, unit, bare_unit)
            elif member.ndim > 1 and member.shape[-1] == 3:
                self.unread.append(member.name)


def _runs(source: Source) -> Iterator[Run]:
    with source.unpacked() as path:
        with opened_hdf5(path) as (file, _):
            if "format_version" not in file.attrs:
                walk, found = _Walk(source), False
                for group in walk.groups(file):
                    found = True
                    yield run_of(group)
                if not found:
                    raise unknown_layout()
                if walk.unread:
                    logger.warning(
                        "%s: %d arrays that may hold positions are not read, such as %s",
                        *(source.name, len(walk.unread), walk.unread[0]),
                    )
                return
        yield from own.runs_in(source, path)


RUNS = Runs(_runs)
