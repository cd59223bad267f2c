"""Length units. Everything inside the package is in ångström."""

from ..errors import InputError

BOHR = 0.529177210544  # CODATA 2022

_ANGSTROMS = {
    **dict.fromkeys(("angstrom", "ångström", "ang", "å", "a"), 1.0),
    **dict.fromkeys(("bohr", "au", "a.u.", "a0"), BOHR),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 10.0),
    **dict.fromkeys(("pm", "picometer", "picometre"), 0.01),
}


def angstroms_per(unit: str) -> float:
    name = str(unit).strip().lower().removesuffix("s")
    if name not in _ANGSTROMS:
        raise InputError(f"{unit!r} is not a length unit: use angstrom, bohr, nm or pm")
    return _ANGSTROMS[name]
