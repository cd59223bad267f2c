"""Length units. Everything inside the package is in ångström."""

from ..errors import InputError

BOHR = 0.529177210544  # CODATA 2022

_ANGSTROMS = {
    **dict.fromkeys(("angstrom", "ångström", "angstroem", "ang", "å", "a"), 1.0),
    **dict.fromkeys(("bohr", "au", "a.u.", "a0", "atomic_unit"), BOHR),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 10.0),
    **dict.fromkeys(("pm", "picometer", "picometre"), 0.01),
    **dict.fromkeys(("µm", "um", "micrometer", "micrometre"), 1e4),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 1e8),
    **dict.fromkeys(("m", "meter", "metre"), 1e10),
}


def _plain(unit: str) -> str:
    name = str(unit).strip().lower()
    return name.removesuffix("s") if len(name) > 3 else name  # but ms is no plural


def is_length_unit(unit: str) -> bool:
    return _plain(unit) in _ANGSTROMS


def angstroms_per(unit: str) -> float:
    """The size of a unit, which may be named in any case, and in the plural."""
    if not is_length_unit(unit):
        raise InputError(f"{unit!r} is not a length unit: use angstrom, bohr, nm or pm")
    return _ANGSTROMS[_plain(unit)]
