"""A descriptor as the text of n2p2's `input.nn`, and its statistics as that of `scaling.data`."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ..data.elements import atomic_number
from ..data.statistics import Statistics
from ..data.units import angstroms_per
from ..errors import InputError, naming
from .n2p2 import CUTOFFS, FIELDS, SUBTYPES, Keywords, rank
from .terms.base import Term
from .terms.families import BehlerAngular, CompactAngular, CompactRadial, Radial
from .terms.layout import Layout
from .terms.picks import Pick, by_number

_TYPES: dict[tuple[type[Term], bool, bool], int] = {
    # the term's class, whether it is wide, and whether it is weighted
    (Radial, False, False): 2,
    (BehlerAngular, False, False): 3,
    (BehlerAngular, True, False): 9,
    (Radial, False, True): 12,
    (BehlerAngular, False, True): 13,
    (CompactRadial, False, False): 20,
    (CompactAngular, False, False): 21,
    (CompactAngular, True, False): 22,
    (CompactRadial, False, True): 23,
    (CompactAngular, False, True): 24,
    (CompactAngular, True, True): 25,
}

_NETWORK = """\
scale_symmetry_functions
center_symmetry_functions
scale_min_short 0.0
scale_max_short 1.0

# A first network and its training. Tune these.
global_hidden_layers_short 2
global_nodes_short 20 20
global_activation_short t t l
random_seed 1
weights_min -1.0
weights_max 1.0
epochs 20
test_fraction 0.1
short_energy_fraction 1.0
updater_type 1
parallel_mode 0
jacobian_mode 1
update_strategy 0
selection_mode 0
task_batch_size_energy 1
memorize_symfunc_results
write_weights_epoch 1
kalman_type 0
kalman_epsilon 0.01
kalman_q0 0.01
kalman_qtau 2.302
kalman_qmin 1e-6
kalman_eta 0.01
kalman_etatau 2.302
kalman_etamax 1.0
"""

_FORCES = """\
use_short_forces
force_weight 1.0
short_force_fraction 0.05
task_batch_size_force 1
"""


def _spelt(value: float | str) -> str:
    """The last digits of a number hold only the rounding of a change of unit."""
    return value if isinstance(value, str) else f"{value:.15g}"


def _type_of(term: Term, species: Sequence[str]) -> int:
    if (type(term), False, False) not in _TYPES:
        raise InputError("it has only Radial, BehlerAngular, CompactRadial and CompactAngular")
    if term.scale != 1:
        raise InputError(f"its functions have no scale, and this one's is {term.scale:g}")
    if term.is_weighted and term.weights_of(species) != [tuple(map(atomic_number, species))]:
        raise InputError("it weights neighbours only by their atomic numbers")
    key = type(term), getattr(term, "wide", False), term.is_weighted
    if key not in _TYPES:
        raise InputError("it has no weighted G5")
    return _TYPES[key]


def _window(angles: Sequence[float]) -> Keywords:
    left, right = (round(math.degrees(angle), 11) for angle in angles)
    middle = (left + right) / 2
    if (left < 0 and middle != 0) or (right > 180 and middle != 180) or right - left > 360:
        raise InputError("angles that pass 0 or π must be centred there, and at most 2π apart")
    return {"left": left, "right": right}


def _compact_fields(term: CompactRadial, unit: float) -> Keywords:
    subtypes = {(shape, name.endswith("a")): name for name, shape in SUBTYPES.items()}
    if (term.shape, term.asymmetric) not in subtypes:
        raise InputError("its shapes are poly1 to poly4, and smooth if that is not asymmetric")
    fields = {"rl": term.start / unit, "subtype": subtypes[term.shape, term.asymmetric]}
    return fields | _window(term.angles) if isinstance(term, CompactAngular) else fields


def _gaussian_fields(term: Term, function: int, unit: float) -> Keywords:
    def parameter(name: str) -> float:
        values = getattr(term, name)
        return values[function] if len(values) > 1 else values[0]

    fields = {"eta": parameter("eta") * unit**2, "rs": parameter("shifts") / unit}
    if isinstance(term, BehlerAngular):
        fields |= {"zeta": parameter("zeta"), "lambda": parameter("lambdas")}
    return fields


def _words(term: Term, pick: Pick, species: Sequence[str], unit: float) -> list[str]:
    """One function's line, from its type on."""
    kind = _type_of(term, species)
    fields: Keywords = dict(zip(("e1", "e2"), pick.neighbors, strict=False), rc=term.cutoff / unit)
    if isinstance(term, CompactRadial):
        fields |= _compact_fields(term, unit)
    else:
        fields |= _gaussian_fields(term, pick.function, unit)
    return [str(kind), *(_spelt(fields[name]) for name in FIELDS[kind].split())]


def _cutoff_type(term: Term) -> str:
    if term.cutoff_function.startswith("tanh") and term.inner_cutoff:
        raise InputError("its tanh cutoffs have no inner_cutoff")
    flat_part = 0 if term.cutoff_function == "hard" else term.inner_cutoff / term.cutoff
    return f"{CUTOFFS.index(term.cutoff_function)} {flat_part:.14g}"


def _functions(layout: Layout, unit: float) -> tuple[str, dict[str, list[list[str]]]]:
    """The setting of `cutoff_type`, and the words of each central element's functions."""
    cutoff_type = None
    functions: dict[str, list[list[str]]] = {center: [] for center in by_number(layout.species)}
    for term, pick in layout.contents(range(layout.n_features)):
        with naming(f"n2p2 cannot express the {type(term).__name__} term of column {pick.column}"):
            words = _words(term, pick, layout.species, unit)
            if not isinstance(term, CompactRadial):
                cutoff_type = cutoff_type or _cutoff_type(term)
                if _cutoff_type(term) != cutoff_type:
                    raise InputError(
                        "all its terms share one cutoff_function, and one ratio of inner_cutoff "
                        "to cutoff"
                    )
        for center, own in functions.items():
            if term.center in (None, center):
                own.append([center, *words])
    return cutoff_type or "1 0", functions


def input_nn(layout: Layout, length_unit: str, forces: bool = True) -> str:
    """Settings that n2p2 can scale and train with, on energies and if asked on `forces`."""
    cutoff_type, functions = _functions(layout, angstroms_per(length_unit))
    lines = [
        f"# Written by fastacsf. The unit of length is {length_unit.strip()}.",
        f"number_of_elements {len(functions)}",
        f"elements {' '.join(functions)}",
        f"cutoff_type {cutoff_type}",
        _NETWORK + _FORCES if forces else _NETWORK,
    ]
    for center, own in functions.items():
        if not own:
            raise InputError(f"n2p2 needs a function for every element, and {center} has none")
        lines += [f"symfunction_short {' '.join(words)}" for words in sorted(own, key=rank)]
    return "\n".join(lines) + "\n"


def scaling_data(layout: Layout, statistics: Statistics) -> str:
    """`layout` is that of a descriptor in n2p2's order, and `statistics` are of its rows."""
    widths = Counter(term.center for term, _ in layout.contents(range(layout.n_features)))
    lines = ["# element, function, minimum, maximum, mean, standard deviation"]
    for element, center in enumerate(layout.species, 1):
        if (count := statistics.count.get(center, 0)) < 2:
            raise InputError(f"n2p2 scales each element by its atoms, and {center} has {count}")
        sigma = statistics.std[center] * math.sqrt(count / (count - 1))  # n2p2 divides by n − 1
        fields = statistics.min[center], statistics.max[center], statistics.mean[center], sigma
        table = np.transpose(fields)[: widths[center]]
        if n_constant := np.count_nonzero(table[:, 0] == table[:, 1]):
            raise InputError(
                f"n2p2 divides by each function's range, and {n_constant} of those of {center} are "
                "constant on this data. Drop them with ACSF.select, or choose with ACSF.suggest"
            )
        for function, numbers in enumerate(table.tolist(), 1):
            lines.append(f"{element:3} {function:5}" + "".join(f" {x:24.16E}" for x in numbers))
    return "\n".join(lines) + "\n"
