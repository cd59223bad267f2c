"""The user's reading options, checked once, and what they make of a file's units and names."""

import string
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from operator import index
from typing import NamedTuple, TypeAlias

import numpy as np

from ..data.elements import SYMBOLS, atomic_number
from ..data.structures import Structures
from ..data.units import angstroms_per, is_length_unit
from ..errors import InputError, check_choice
from .ambiguity import NeedsOptionError, needs_types, needs_unit
from .cells import Cell, CellLike, describe_cell, parse_cell

Keep: TypeAlias = str | Iterable[str]
Types: TypeAlias = (
    str | Mapping[str, str | int] | Mapping[int, str | int] | Mapping[str | int, str | int]
)
Frames: TypeAlias = str | slice | int

_ATOMIC_UNITS = ("au", "a.u.", "atomic")
MISSING = ("error", "nan")
EVERY_FRAME = range(sys.maxsize)

AMBIGUOUS_NAMES = ("CA", "CD", "CE", "HE", "HG", "HO", "ND", "NE", "NH", "OG", "SG")
"""In capitals these are atom names in biomolecules, though they also spell elements."""


class Layout(NamedTuple):
    """What a label holds."""

    per_atom: bool
    shape: tuple[int, ...]
    is_text: bool

    def __str__(self) -> str:
        kind = "text" if self.is_text else "numbers"
        owner = "atom" if self.per_atom else "structure"
        return f"{kind} of shape {self.shape} per {owner}"


def _parse_types(types: Types | None) -> dict[str, int]:
    if isinstance(types, str):
        entries = [entry.partition("=") for entry in types.split(",")]
        if not all(name.strip() and element for name, _, element in entries):
            raise InputError(f"types must look like 1=Mg,2=O, not {types!r}")
        return {name.strip(): atomic_number(element) for name, _, element in entries}
    if not isinstance(types, Mapping | None):
        raise InputError(f"types must map names to elements, as {{1: 'Mg'}} does, not {types!r}")
    return {str(name): atomic_number(element) for name, element in (types or {}).items()}


def _parse_frames(frames: Frames) -> slice | None:
    """None if it takes every frame."""
    try:
        if isinstance(frames, str):
            ends = [int(word) if word.strip() else None for word in frames.split(":")]
        else:
            given = (
                [frames.start, frames.stop, frames.step] if isinstance(frames, slice) else [frames]
            )
            ends = [None if end is None else index(end) for end in given]
        if len(ends) == 1:
            ends.append(index(ends[0]) + 1 or None)  # type: ignore[arg-type]
        chosen = slice(*ends)
    except (TypeError, ValueError):
        raise InputError(f"frames must be a slice such as 100::10, not {frames!r}") from None
    if chosen.step is not None and chosen.step < 1:
        raise InputError(f"the step of frames must be at least 1, not {chosen.step}")
    chosen = slice(chosen.start or 0, chosen.stop, chosen.step or 1)
    return None if chosen == slice(0, None, 1) else chosen


@dataclass(frozen=True, eq=False)
class Options:
    """The options of one input.

    `layouts` fills up as the input is read: the first structure that has a label fixes it for all.
    `on_labels` is told the names of all labels that the structures offer, kept or not.
    """

    keep: tuple[str, ...] = ()
    length_unit: str | None = None
    types: Mapping[str, int] = field(default_factory=dict)
    cell: Cell | None = None
    frames: slice | None = None
    missing: str = "error"
    layouts: dict[str, Layout] = field(default_factory=dict)
    on_labels: Callable[[Iterable[str]], None] | None = None
    assumes_angstrom: bool = False  # of the forces, which a file in another unit puts in doubt

    @classmethod
    def of(
        cls,
        keep: Keep | None = (),
        length_unit: str | None = None,
        types: Types | None = None,
        *,
        cell: CellLike | None = None,
        frames: Frames | None = None,
        missing: str = "error",
    ) -> "Options":
        """From the arguments of `iread`, each of which may be spelt as on the command line."""
        names = [name.strip() for name in keep.split(",")] if isinstance(keep, str) else keep or ()
        scale = 1.0 if length_unit is None else angstroms_per(length_unit)
        check_choice("missing", missing, MISSING)
        options = cls(
            tuple(dict.fromkeys(filter(None, names))),
            length_unit,
            _parse_types(types),
            None if cell is None else parse_cell(cell, scale),
            None if frames is None else _parse_frames(frames),
            missing,
        )
        if not all(isinstance(name, str) for name in options.keep):
            raise InputError(f"keep must hold the names of labels, not {keep!r}")
        if missing != "error" and not options.keep:
            raise InputError(f"--missing {missing} is about kept labels, so it needs --keep")
        return options

    @property
    def counts_from_the_end(self) -> bool:
        return self.frames is not None and min(self.frames.start, self.frames.stop or 0) < 0

    def wanted(self, count: Callable[[], int]) -> range:
        """The chosen frames of a file, which is counted only if that is needed."""
        frames = range(count()) if self.counts_from_the_end else EVERY_FRAME
        return frames[self.frames or slice(None)]

    def nothing_chosen(self) -> InputError:
        return InputError(f"--frames {self.describe().get('frames')} selects no structure")

    def describe(self) -> dict[str, object]:
        """As JSON. The last three are left out at their defaults, as older manifests lack them."""
        settings: dict[str, object] = {
            "keep": self.keep,
            "length_unit": self.length_unit,
            "types": self.types,
        }
        if self.cell is not None:
            settings["cell"] = describe_cell(self.cell)
        if self.frames is not None:
            stop = "" if self.frames.stop is None else self.frames.stop
            settings["frames"] = f"{self.frames.start}:{stop}:{self.frames.step}"
        if self.missing != "error":
            settings["missing"] = self.missing
        return settings

    def scale(self, stated_unit: str | None = None) -> float:
        """Ångström per unit of a file, which may state its unit or have it from its format."""
        scale = angstroms_per(stated_unit or self.length_unit or "angstrom")
        if self.length_unit and angstroms_per(self.length_unit) != scale:
            raise NeedsOptionError(
                f"its lengths are in {stated_unit}, which --length-unit {self.length_unit} "
                "contradicts; leave that out"
            )
        if self.assumes_angstrom and scale != 1:
            raise NeedsOptionError(
                f"its lengths are in {stated_unit}, so say which unit its forces have: give "
                f"--forces-per {stated_unit} or --forces-per angstrom (in Python, forces_per=...)"
            )
        return scale

    def length_among(self, unit: str | None) -> str | None:
        """A bare `units` may be that of an energy, so it counts only if it is plainly a length."""
        if unit is None or unit.lower() not in _ATOMIC_UNITS:
            return unit if unit and is_length_unit(unit) else None
        if self.length_unit is None:
            raise needs_unit(f"the unit {unit!r} may or may not be that of its lengths")
        return None

    @property
    def maps_type_ids(self) -> bool:
        return any(map(str.isdecimal, self.types))

    @property
    def renames(self) -> dict[int, int]:
        """The entries of `types` that turn one element into another."""
        return {SYMBOLS.index(name): z for name, z in self.types.items() if name in SYMBOLS}

    def renamed(self, batch: Structures) -> Structures:
        """Applies `types` to structures that state their elements."""
        if not self.renames:
            return batch
        numbers = batch.numbers.copy()
        for old, new in self.renames.items():
            numbers[batch.numbers == old] = new
        return batch.replace(numbers=numbers)

    def elements(self, given: np.ndarray) -> np.ndarray:
        """`element` for an array of names, or of whole numbers."""
        distinct, inverse = np.unique(given, return_inverse=True)
        return np.array([self.element(str(name)) for name in distinct], np.int64)[inverse]

    def element(self, name: str) -> int:
        """The atomic number that an atom's name stands for. A serial number may end it: `C12`."""
        stem = name.rstrip(string.digits) or name
        for known in (name, stem):
            if known in self.types:
                return self.types[known]
        if stem in AMBIGUOUS_NAMES:
            examples = f"{name}={stem.capitalize()} or {name}={stem[0]}"
            raise needs_types(f"{name!r} may be an element or an atom name", examples)
        if name.isdecimal() and self.maps_type_ids:
            raise NeedsOptionError(f"atom type {name} is missing from --types")
        if name == "0":
            raise needs_types("0 is a type id or padding, and no atomic number", "0=C")
        try:
            number = atomic_number(stem)
        except InputError:
            raise InputError(str(needs_types(f"{name!r} is not an element", "OW=O,HW=H"))) from None
        return self.types.get(SYMBOLS[number], number)

    def known_names(self) -> dict[str, int]:
        """Every name that `element` accepts, but for those with a serial number."""
        cases = (str, str.upper, str.lower, str.swapcase)
        names = {case(symbol): z for z, symbol in enumerate(SYMBOLS) for case in cases}
        if not self.maps_type_ids:
            names |= {str(z): z for z in range(1, len(SYMBOLS))}
        renames = self.renames
        plain = {n: renames.get(z, z) for n, z in names.items() if n not in AMBIGUOUS_NAMES}
        return plain | dict(self.types)
