"""What dumps and data files share: styles of units, and elements from types and masses."""

from functools import cache

import numpy as np

from ...data.elements import SYMBOLS
from ...errors import InputError
from ..ambiguity import needs_types, needs_unit, type_ids_error
from ..options import Options

_LENGTH_UNITS = {
    **{"real": "angstrom", "metal": "angstrom", "electron": "bohr"},
    **{"nano": "nm", "micro": "µm", "cgs": "cm", "si": "m"},
}
_MASS_TOLERANCE = 0.015  # tells 14.007 from the 14.027 of a united-atom CH2
# Beyond bismuth, only these have masses that tell them from their neighbours.
_WEIGHED = np.array([*range(1, 84), 90, 91, 92, 93, 94])


def scale_of(style: str | None, options: Options) -> float:
    """Ångström per unit of length, in a file that may state its style of units."""
    if style == "lj" and options.length_unit is None:
        raise needs_unit("it is in reduced Lennard-Jones units")
    if style not in (None, "lj", *_LENGTH_UNITS):
        raise InputError(f"{style!r} is not one of LAMMPS's styles of units")
    return options.scale(_LENGTH_UNITS.get(style or ""))


def type_names(options: Options) -> dict[str, int]:
    """A type label is an element only if it is spelt as one, since GAFF's `os` is an oxygen."""
    return {symbol: z for z, symbol in enumerate(SYMBOLS) if z} | dict(options.types)


def unknown_type(name: str, options: Options) -> InputError:
    if not name.isdecimal():
        return needs_types(f"the type label {name!r} is not an element", f"{name}=C")
    if options.maps_type_ids:
        return needs_types(f"atom type {name} is missing from --types", f"{name}=C")
    return type_ids_error()


@cache
def _masses() -> np.ndarray:
    from ase.data import atomic_masses

    return atomic_masses[_WEIGHED]


def element_of_mass(mass: float, options: Options) -> int:
    distances = abs(_masses() - mass)
    if not distances.min() < _MASS_TOLERANCE or mass == 1:  # exactly 1 is a placeholder
        raise needs_types(f"the mass {mass:g} is no element's, so types are unknown", "1=Mg,2=O")
    return options.element(SYMBOLS[_WEIGHED[distances.argmin()]])
