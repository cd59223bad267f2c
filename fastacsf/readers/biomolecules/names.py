"""The element of an atom name such as CA, 1HB, Cl1 or OW."""

from ...data.elements import SYMBOLS
from ..ambiguity import needs_types
from ..options import AMBIGUOUS_NAMES, Options

_ORGANIC = tuple("HCNOPSF")
_PLAINLY_ELEMENTS = ("CL", "BR", "FE", "SI")
# In these residues, an atom's name starts with its element.
_STANDARD_RESIDUES = frozenset(
    """ALA ARG ASN ASP CYS GLN GLU GLY HIS ILE LEU LYS MET PHE PRO SER THR TRP TYR VAL
    ASH CYM CYX GLH HID HIE HIP HSD HSE HSP LYN ACE NME HEM HEC HOH SOL WAT
    A C G U DA DC DG DT""".split()  # noqa: SIM905
)


def _letters(name: str) -> str:
    return "".join(filter(str.isalpha, name))


def _is_standard(residue: str) -> bool:
    """AMBER puts N or C before the name of a chain's first or last amino acid."""
    is_terminal = len(residue) == 4 and residue[0] in "NC"
    return (residue[1:] if is_terminal else residue) in _STANDARD_RESIDUES


def _symbol(letters: str, residue: str, is_shifted: bool | None) -> str | None:
    symbol, start = letters.capitalize(), letters[:2].upper()
    if letters.upper() == _letters(residue).upper():  # an ion, which may be named like SOD or CAL
        return symbol if symbol in SYMBOLS else None
    if letters in SYMBOLS or letters in _PLAINLY_ELEMENTS:
        return symbol
    if letters[:1] not in _ORGANIC:
        return symbol if is_shifted or letters in ("MG", "MN", "ZN", "LI", "AL", "AU") else None
    if _is_standard(residue) or start.capitalize() not in SYMBOLS:
        return letters[0]
    if start in AMBIGUOUS_NAMES:
        # A long name of a hydrogen fills all four columns, so there a shift tells nothing.
        may_be_element = is_shifted is None or (is_shifted and letters[0] != "H")
        return None if may_be_element and len(letters) == 2 else letters[0]
    return symbol if is_shifted and len(letters) == 2 else None  # PT1 may be platinum or phosphorus


def element_of(name: str, residue: str, options: Options, is_shifted: bool | None = None) -> int:
    """A PDB shifts a name one column to the left if its element has two letters.

    `is_shifted` is None for a format with no such rule.
    """
    is_settled = _letters(name) in AMBIGUOUS_NAMES and _is_standard(residue)
    for known in () if is_settled else (name, _letters(name)):
        if known in options.types:
            return options.types[known]
    symbol = _symbol(_letters(name), residue, is_shifted)
    if symbol is None or symbol not in SYMBOLS[1:]:
        raise needs_types(f"the atom name {name!r} is ambiguous", f"{name}=C")
    return options.element(symbol)
