"""One descriptor for each family of formulas, with grids that fill no vector exactly."""

import fastacsf as fa

from .samples import BEHLER, FCHL_ODD, QML_ODD

SPECIES = ["H", "C", "N", "O"]
CHEBYSHEV = {"radial_Rc": 4.0, "radial_N": 6, "angular_Rc": 4.5, "angular_N": 4}
WEIGHTS = {"H": (1, 0.5), "C": (-0.7, 0), "N": (2, 1), "O": (0.3, -1), "S": (5, 5)}


def mixed(dtype):
    """Several cutoffs, weighted terms, chosen neighbours, and lists for single central elements."""
    poly = {"cutoff_function": "poly2", "inner_cutoff": 0.8}
    terms = [
        fa.Radial(4.0, [0.5, 2.0], [1.0, 2.0], **poly),
        fa.Radial(3.0, 0.3, weighted=True, **poly),
        fa.BehlerAngular(3.5, 0.1, [1.5, 2.5], [1, -1], 0.5, weighted=True, **poly),
        fa.BehlerAngular(3.0, 0.2, 1.5, -1, center="C", neighbors=("O", "H"), scale=3, **poly),
        fa.Radial(2.5, 1.0, [1.0, 1.0, 1.4], center="H", **poly),
        fa.Radial(3.0, 0.3, [0.0, 1.0], weights=WEIGHTS, **poly),
        fa.BehlerAngular(3.2, 0.1, 2.5, [1, -1], 0.5, weights=WEIGHTS, center="N", **poly),
    ]
    return fa.ACSF(["O", "H", "N", "C"], terms, dtype)


def compact(dtype):
    terms = [
        fa.CompactRadial(4.0, -4.0),
        fa.CompactRadial(3.5, 0.5, asymmetric=True),
        fa.CompactAngular(3.8, 0.3, angles=(0.4, 2.6)),
        fa.CompactAngular(3.8, -1.0, angles=(-1.0, 1.0), asymmetric=True),
    ]
    return fa.ACSF(SPECIES, terms, dtype)


FAMILIES = {
    "smith": lambda dtype: fa.ACSF.smith(SPECIES, dtype=dtype),
    "ani2x": fa.ACSF.ani2x,
    "qml": lambda dtype: fa.ACSF.qml(SPECIES, **QML_ODD, dtype=dtype),
    "behler": lambda dtype: fa.ACSF.behler(SPECIES, 4.5, **BEHLER, dtype=dtype),
    "fchl19": lambda dtype: fa.ACSF.fchl19(SPECIES, **FCHL_ODD, dtype=dtype),
    "chebyshev": lambda dtype: fa.ACSF.chebyshev(SPECIES, **CHEBYSHEV, dtype=dtype),
    "mixed": mixed,
    "compact": compact,
}
