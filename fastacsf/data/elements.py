"""Chemical symbols and atomic numbers."""

from collections.abc import Iterable
from numbers import Integral

from ..errors import InputError

# X, number 0, is the usual name for a dummy atom.
SYMBOLS = tuple(
    """X H He Li Be B C N O F Ne Na Mg Al Si P S Cl Ar K Ca Sc Ti V Cr Mn Fe Co Ni Cu Zn Ga Ge As
    Se Br Kr Rb Sr Y Zr Nb Mo Tc Ru Rh Pd Ag Cd In Sn Sb Te I Xe Cs Ba La Ce Pr Nd Pm Sm Eu Gd Tb
    Dy Ho Er Tm Yb Lu Hf Ta W Re Os Ir Pt Au Hg Tl Pb Bi Po At Rn Fr Ra Ac Th Pa U Np Pu Am Cm Bk
    Cf Es Fm Md No Lr Rf Db Sg Bh Hs Mt Ds Rg Cn Nh Fl Mc Lv Ts Og""".split()  # noqa: SIM905
)
_NUMBERS = {name: z for z, symbol in enumerate(SYMBOLS) for name in (symbol, str(z))}


def atomic_number(element: str | int) -> int:
    """The number of an element that is given by its symbol, in any case, or by its number."""
    name = str(element).strip().capitalize() if isinstance(element, str | Integral) else None
    if name not in _NUMBERS:
        raise InputError(f"{element!r} is not an element: give a symbol, or a number from 0 to 118")
    return _NUMBERS[name]


def symbols_of(numbers: Iterable[int]) -> str:
    """For messages: `H, C, O`."""
    return ", ".join(SYMBOLS[number] for number in numbers)
