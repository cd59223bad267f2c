"""The symmetry functions of an n2p2 `input.nn`, as terms in n2p2's own column order."""

import math
import re
from collections.abc import Callable
from typing import Any, TypeAlias

from ..data.elements import SYMBOLS, atomic_number
from ..errors import InputError, naming
from .terms.base import Term
from .terms.families import BehlerAngular, CompactAngular, CompactRadial, Radial

Keywords: TypeAlias = dict[str, Any]

CUTOFFS = (
    "hard",
    "cosine",
    "tanh",
    "tanh_normalized",
    "smooth",
    "poly1",
    "poly2",
    "poly3",
    "poly4",
)
SUBTYPES = {"e": "smooth"} | {f"p{n}{a}": f"poly{n}" for n in range(1, 5) for a in ("", "a")}

_FUNCTION_KEYWORDS = ("symfunction_short", "symfunction")
_RUNNER_KEYWORDS = ("global_symfunction", "element_symfunction")

_EXPONENTIAL_ORDER = "rc eta rs zeta lambda e1 e2"
_COMPACT_ORDER = "subtype e1 e2 rc rl left right"
FIELDS = {
    2: "e1 eta rs rc",
    **dict.fromkeys((3, 9), "e1 e2 eta lambda zeta rc rs"),
    12: "eta rs rc",
    13: "eta rs lambda zeta rc",
    20: "e1 rl rc subtype",
    **dict.fromkeys((21, 22), "e1 e2 rl rc left right subtype"),
    23: "rl rc subtype",
    **dict.fromkeys((24, 25), "rl rc left right subtype"),
}


def _number(word: str) -> float:
    try:
        return float(word.lower().replace("d", "e"))
    except ValueError:
        raise InputError(f"{word!r} is not a number") from None


def _fields(words: list[str]) -> tuple[int, Keywords]:
    """The type of a function, and its parameters by name."""
    if len(words) < 2 or not words[1].isdecimal() or int(words[1]) not in FIELDS:
        raise InputError(f"the supported types are {', '.join(map(str, sorted(FIELDS)))}")
    kind, given = int(words[1]), words[2:]
    names = FIELDS[kind].split()
    if kind in (3, 9) and len(given) == len(names) - 1:
        given = [*given, "0"]
    if len(given) != len(names):
        raise InputError(f"type {kind} takes {', '.join(names)}")
    readers: dict[str, Callable] = {"e1": atomic_number, "e2": atomic_number, "subtype": str}
    fields = {
        name: readers.get(name, _number)(word) for name, word in zip(names, given, strict=True)
    }
    if "e2" in fields:
        fields["e1"], fields["e2"] = sorted((fields["e1"], fields["e2"]))
    if fields.get("subtype", "e") not in SUBTYPES:
        raise InputError(f"the subtypes are {', '.join(SUBTYPES)}")
    return kind, fields


def _term(words: list[str], cutoff: tuple[str, float], unit: float) -> Term:
    kind, f = _fields(words)
    neighbors = [f[name] for name in ("e1", "e2") if name in f]
    rc = f["rc"] * unit
    common: Keywords = {
        "center": words[0],
        "neighbors": neighbors or None,
        "weighted": not neighbors,
    }
    if "subtype" in f:
        common |= {"shape": SUBTYPES[f["subtype"]], "asymmetric": f["subtype"].endswith("a")}
        if "left" not in f:
            return CompactRadial(rc, f["rl"] * unit, **common)
        angles = math.radians(f["left"]), math.radians(f["right"])
        return CompactAngular(rc, f["rl"] * unit, angles=angles, wide=kind in (22, 25), **common)
    function, alpha = cutoff
    # n2p2 gives only the cosine, exponential and polynomial cutoffs a flat inner part.
    common |= {
        "cutoff_function": function,
        "inner_cutoff": 0 if function.startswith("tanh") else alpha * rc,
    }
    eta, shift = f["eta"] / unit**2, f["rs"] * unit
    if "zeta" not in f:
        return Radial(rc, eta, shift, **common)
    return BehlerAngular(rc, eta, f["zeta"], f["lambda"], shift, wide=kind == 9, **common)


def _cutoff(settings: dict[str, list[str]]) -> tuple[str, float]:
    kind, *rest = settings.get("cutoff_type") or ["missing"]
    if not kind.isdecimal() or int(kind) >= len(CUTOFFS):
        raise InputError(f"cutoff_type must be from 0 to {len(CUTOFFS) - 1}, but is {kind}")
    return CUTOFFS[int(kind)], _number([*rest, "0"][0])


def rank(words: list[str]) -> tuple:
    """What n2p2 sorts an element's functions by. `words` is a line from its element on."""
    kind, fields = _fields(words)
    order = (_COMPACT_ORDER if "subtype" in fields else _EXPONENTIAL_ORDER).split()
    return kind, *(fields[name] for name in order if name in fields)


def _lists_function(keyword: str) -> bool:
    """It refuses a keyword that would change the functions in some other way."""
    if keyword.startswith(_RUNNER_KEYWORDS):
        raise InputError(
            "only RuNNer expands this keyword, and n2p2 does not read it either. Replace it by the "
            "symfunction_short lines that it stands for, one for each choice of elements"
        )
    if keyword in _FUNCTION_KEYWORDS:
        return True
    if "symfunction" in keyword or keyword == "cutoff_alpha":
        raise InputError("this keyword is not supported")
    return False


def _place(number: int, words: list[str]) -> str:
    return f"line {number} ({' '.join(words)[:120]})"


def parse(text: str, unit: float) -> tuple[list[str], list[Term]]:
    """The species and terms of a settings file whose lengths are `unit` ångström long."""
    settings: dict[str, list[str]] = {}
    lines: dict[int, list[str]] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if words := re.split("[#!]", line)[0].split():
            settings.setdefault(words[0], words[1:])
            with naming(_place(number, words)):
                if _lists_function(words[0]):
                    lines[number] = words
    if "elements" not in settings or not lines:
        raise InputError("an n2p2 settings file needs `elements` and `symfunction_short` lines")
    species = [SYMBOLS[z] for z in sorted(map(atomic_number, settings["elements"]))]
    cutoff, terms = _cutoff(settings), {}
    for number, words in lines.items():
        with naming(_place(number, words)):
            terms[number] = term = _term(words[1:], cutoff, unit)
            if not {term.center, *(term.neighbors or ())} <= set(species):
                raise InputError(f"it names an element other than {', '.join(species)}")
    return species, [terms[number] for number in sorted(lines, key=lambda n: rank(lines[n][1:]))]
