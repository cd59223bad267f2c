"""Write tests/fixtures/n2p2.json: n2p2's values for every type and cutoff, on random set-ups.

Run it with the Python of conda-forge's `n2p2` package, which provides `pynnp`.
"""

import json
import os
import random
import tempfile
from pathlib import Path

import pynnp

ELEMENTS = ("O", "H", "C")
TARGET = Path(__file__).resolve().parents[1] / "tests/fixtures/n2p2.json"
ANGLES = ("-60 60", "0 180", "30 150", "30 100", "90 270", "120 240")
SUBTYPES = ("e", "p1", "p2", "p3", "p4", "p1a", "p2a", "p3a", "p4a")


def function_line(kind, subtypes):
    pick = random.choice
    e1, e2, rc = pick(ELEMENTS), pick(ELEMENTS), pick((3.6, 4.5))
    eta, rs, sign, zeta = pick((0.05, 0.4)), pick((0, 0.8)), pick((-1, 1)), pick((1, 2.5, 4))
    support = f"{pick((-rc, 0.5, -1))} {rc}"
    fields = {
        2: f"{e1} {eta} {rs} {rc}",
        **dict.fromkeys((3, 9), f"{e1} {e2} {eta} {sign} {zeta} {rc} {rs or ''}"),
        12: f"{eta} {rs} {rc}",
        13: f"{eta} {rs} {sign} {zeta} {rc}",
        20: f"{e1} {support} {pick(subtypes)}",
        **dict.fromkeys((21, 22), f"{e1} {e2} {support} {pick(ANGLES)} {pick(subtypes)}"),
        23: f"{support} {pick(subtypes)}",
        **dict.fromkeys((24, 25), f"{support} {pick(ANGLES)} {pick(subtypes)}"),
    }
    return f"symfunction_short {pick(ELEMENTS)} {kind} {fields[kind]}".strip()


def settings(cutoff_type, kinds, count, subtypes=SUBTYPES):
    lines = {function_line(kind, subtypes): None for kind in kinds for _ in range(count)}
    at_least_one = "2 H 0.1 0 4" if kinds[0] == 2 else f"20 H 0 4 {subtypes[0]}"
    lines |= {f"symfunction_short {element} {at_least_one}": None for element in ELEMENTS}
    head = ["number_of_elements 3", f"elements {' '.join(ELEMENTS)}", f"cutoff_type {cutoff_type}"]
    return "\n".join([*head, *lines]) + "\n"


def structure():
    # The cell exceeds the cutoff: n2p2 drops exactly straight triples from its compact types.
    sites = [(x, y, z) for x in (0, 2) for y in (0, 2) for z in (0, 2.1)]
    lines = ["begin", "lattice 4.6 0 0", "lattice 0.4 4.7 0", "lattice -0.3 0.5 4.8"]
    for element, site in zip("OHCHHOCH", sites, strict=True):
        position = " ".join(f"{x + random.uniform(-0.4, 0.4):.4f}" for x in site)
        lines.append(f"atom {position} {element} 0 0 0 0 0")
    return "\n".join([*lines, "energy 0", "charge 0", "end"]) + "\n"


def values(setup, data):
    Path("input.nn").write_text(setup)
    Path("input.data").write_text(data)
    mode = pynnp.Mode()
    mode.log.writeToStdout = False
    mode.initialize()
    mode.loadSettingsFile("input.nn")
    for step in ("ElementMap", "Elements", "Cutoff", "SymmetryFunctions"):
        getattr(mode, f"setup{step}")()
    mode.setupSymmetryFunctionMemory()
    mode.setupSymmetryFunctionCache()

    mode.setupSymmetryFunctionScalingNone()
    atoms = pynnp.Structure()
    atoms.setElementMap(mode.elementMap)
    atoms.readFromFile("input.data")
    atoms.calculateNeighborList(mode.getMaxCutoffRadius())
    mode.calculateSymmetryFunctions(atoms, False)
    return [[float(f"{value:.13g}") for value in atom.G] for atom in atoms.atoms[:3]]


if __name__ == "__main__":
    random.seed(0)
    data = structure()
    setups = {f"cutoff {n}": settings(f"{n} 0.2", (2,), 4) for n in range(9)}
    setups["exponential"] = settings("1", (2, 3, 9, 12, 13), 40)
    setups["compact radial"] = settings("1", (20, 23), 60)
    setups["compact angular"] = settings("1", (20, 21, 22, 24, 25), 50, ("p2", "p2a"))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        cases = {
            name: {"input.nn": text, "values": values(text, data)} for name, text in setups.items()
        }
    TARGET.write_text(json.dumps({"input.data": data, "cases": cases}) + "\n")
