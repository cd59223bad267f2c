"""What every reader takes and gives: a source, the user's options, and a stream of items."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from xopen import xopen

from ..elements import SYMBOLS, atomic_number
from ..errors import InputError, StructureError
from ..structures import TEXT, Structures, as_label
from ..units import angstroms_per

_COMPRESSION: dict[str, Any] = {
    **{suffix: suffix for suffix in ("gz", "bz2", "xz", "zst")},
    **{"tgz": "gz", "tbz2": "bz2", "txz": "xz"},
}

AMBIGUOUS_NAMES = ("CA", "CD", "CE", "HE", "HG", "HO", "ND", "NE", "NH", "OG", "SG")
"""In capitals these are atom names in biomolecules, though they also spell elements."""

_PER_ATOM_WORDS = ("force", "gradient", "charges", "mbis", "hirshfeld")
_PER_STRUCTURE_WORDS = ("dipole", "quadrupole", "stress", "virial", "cell", "indices", "energ")

TYPES_REMEDY = "say what each one is with --types, as in --types {} (in Python, types={{...}})"


class NeedsOptionError(InputError):
    """Input that is ambiguous until the user says more. It is never skipped."""


class MissingLabelError(StructureError):
    present: tuple[str, ...] = ()


class Source(NamedTuple):
    """A file, or a member of an archive, which then comes with its bytes."""

    name: str  # in ids and messages
    path: Path
    member: IO[bytes] | None = None
    size: int = 0

    @property
    def compression(self) -> Any:
        return _COMPRESSION.get(self.name.rpartition(".")[2].lower())

    @property
    def rereadable(self) -> bool:
        """False for a pipe."""
        return bool(self.size) or self.path.is_file()

    @property
    def plain_name(self) -> str:
        """The file's own name, without a compression suffix."""
        name = self.name.rpartition("/")[2]
        stem, _, suffix = name.rpartition(".")
        return stem + ".tar" * (suffix.lower() != self.compression) if self.compression else name

    def open(self) -> IO[bytes]:
        if self.compression:
            return xopen(self.member or self.path, "rb", threads=0, format=self.compression)
        return self.member or self.path.open("rb")


Item: TypeAlias = Structures | StructureError
"""Readers give batches, and in their place in the order, an error for each bad structure."""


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


def is_per_atom(name: str, shape: tuple[int, ...], atoms: int) -> bool:
    """For formats that do not say. With three atoms, only its name tells a dipole from charges."""
    name = name.lower()
    of_atoms = any(word in name for word in _PER_ATOM_WORDS)
    return shape[:1] == (atoms,) and (
        of_atoms or not (name == "e" or any(w in name for w in _PER_STRUCTURE_WORDS))
    )


def bad(name: str, reason: object) -> StructureError:
    return StructureError(0, name, str(reason))


def missing_label(name: str, label: str, present: Iterable[str]) -> MissingLabelError:
    labels = tuple(dict.fromkeys(present))
    error = MissingLabelError(0, name, f"no label {label!r}; it has: {', '.join(labels) or 'none'}")
    error.present = labels
    return error


def numbered(prefix: Any, indices: np.ndarray) -> np.ndarray:
    """The ids `prefix + index`, for one prefix or one each."""
    return np.strings.add(np.asarray(prefix, TEXT), indices.astype(TEXT))


@contextmanager
def library_errors(name: str) -> Iterator[None]:
    """Decompressors and other people's parsers raise all kinds of things on a damaged file."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        raise bad(name, f"the file is cut short, damaged or of another format ({cause})") from error


class Frame(NamedTuple):
    """One structure, from a reader that works a structure at a time."""

    numbers: Any
    positions: Any
    cell: Any = np.zeros((3, 3))
    pbc: Any = (False, False, False)
    properties: Mapping[str, Any] = {}
    atom_properties: Mapping[str, Any] = {}


def item_of(name: str, build: Callable[[], Frame], options: Options) -> Item:
    """The frame as a batch of one with its kept labels, or what is wrong with it."""
    try:
        frame = build()
        per_structure, per_atom = {}, {}
        for label in options.keep:
            if label in frame.atom_properties:
                per_atom[label] = as_label(label, frame.atom_properties[label], len(frame.numbers))
            elif label in frame.properties:
                per_structure[label] = as_label(label, [_plain(frame.properties[label])], 1)
            else:
                return missing_label(name, label, [*frame.properties, *frame.atom_properties])
    except NeedsOptionError as error:
        raise NeedsOptionError(f"{name}: {error}") from None
    except InputError as error:
        return bad(name, error)
    return Structures.unchecked(
        np.array(frame.numbers, np.int64),
        np.array(frame.positions, float, order="C").reshape(-1, 3),
        np.array([0, len(frame.numbers)]),
        np.array([frame.cell], float),
        np.array([frame.pbc], bool),
        np.array([name], TEXT),
        per_structure,
        per_atom,
    )


def _plain(value: Any) -> Any:
    """A lone number as such, also if it comes as text or in a list of one."""
    try:
        return float(np.reshape(value, ()))
    except (TypeError, ValueError):
        return value
