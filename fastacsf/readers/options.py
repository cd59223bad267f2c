"""The user's reading options: labels to keep, the length unit, and what atom names stand for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..data.elements import SYMBOLS, atomic_number
from ..data.units import angstroms_per
from ..errors import InputError

AMBIGUOUS_NAMES = ("CA", "CD", "CE", "HE", "HG", "HO", "ND", "NE", "NH", "OG", "SG")
"""In capitals these are atom names in biomolecules, though they also spell elements."""

TYPES_REMEDY = "say what each one is with --types, as in --types {} (in Python, types={{...}})"


class NeedsOptionError(InputError):
    """Input that is ambiguous until the user says more. It is never skipped."""


@dataclass(frozen=True)
class Options:
    keep: tuple[str, ...] = ()
    length_unit: str | None = None
    types: Mapping[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, keep: Any, length_unit: str | None, types: Any) -> "Options":
        """From a user's arguments, where `keep` and `types` may be spelt as on the command line."""
        names = [name.strip() for name in keep.split(",")] if isinstance(keep, str) else keep or ()
        if isinstance(types, str):
            entries = [entry.partition("=") for entry in types.split(",")]
            if not all(name.strip() and element for name, _, element in entries):
                raise InputError(f"types must look like 1=Mg,2=O, not {types!r}")
            types = {name.strip(): element for name, _, element in entries}
        if not isinstance(types, Mapping | None):
            raise InputError(
                f"types must map names to elements, as {{1: 'Mg'}} does, not {types!r}"
            )
        if length_unit is not None:
            angstroms_per(length_unit)
        mapping = {str(name): atomic_number(element) for name, element in (types or {}).items()}
        return cls(tuple(dict.fromkeys(filter(None, names))), length_unit, mapping)

    def scale(self, stated_unit: str | None = None) -> float:
        """Ångström per unit of a file. A unit that the file states wins over the option."""
        return angstroms_per(stated_unit or self.length_unit or "angstrom")

    def element(self, name: str) -> int:
        """The atomic number that an atom's name in a file stands for."""
        if name in self.types:
            return self.types[name]
        if name in AMBIGUOUS_NAMES:
            examples = f"{name}={name.capitalize()} or {name}={name[0]}"
            reason = f"{name!r} may be an element or an atom name"
            raise NeedsOptionError(f"{reason}: {TYPES_REMEDY.format(examples)}")
        if name.isdecimal() and any(map(str.isdecimal, self.types)):
            raise NeedsOptionError(f"atom type {name} is missing from --types")
        try:
            return atomic_number(name)
        except InputError:
            remedy = TYPES_REMEDY.format("OW=O,HW=H")
            raise InputError(f"{name!r} is not an element; for atom names, {remedy}") from None

    def known_names(self) -> dict[str, int]:
        """Every name that `element` accepts."""
        cases = (str, str.upper, str.lower, str.swapcase)
        names = {case(symbol): z for z, symbol in enumerate(SYMBOLS) for case in cases}
        if not any(map(str.isdecimal, self.types)):
            names |= {str(z): z for z in range(len(SYMBOLS))}
        return {n: z for n, z in names.items() if n not in AMBIGUOUS_NAMES} | dict(self.types)


def type_ids_error(*place: str) -> NeedsOptionError:
    reason = "the atoms are given as numbers that look like LAMMPS type ids, not atomic numbers"
    return NeedsOptionError(": ".join([*place, f"{reason}; {TYPES_REMEDY.format('1=Mg,2=O')}"]))
