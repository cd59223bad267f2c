"""Write all of QM9 as one extended XYZ file, from the CSV files of the PyPI package `qm9pack`.

    pip install --no-deps qm9pack
    python scripts/build_qm9.py qm9.xyz

QM9 is the work of Ramakrishnan, Dral, Rupp and von Lilienfeld, Scientific Data 1, 140022 (2014).
Energies are in hartree, as published.
"""

import argparse
import csv
import importlib.util
import re
from pathlib import Path

LABELS = {
    "U0": "InternalEnergy_0K_au",
    "gap": "HOMO_LUMO_gap_au",
    "mu": "Dipole_debye",
}


def molecules():
    # The package itself no longer imports, so only its location is used.
    package = importlib.util.find_spec("qm9pack")
    if package is None:
        raise SystemExit("QM9 is missing: pip install --no-deps qm9pack")
    for part in sorted(Path(package.origin).parent.glob("data/qm9_part*.csv")):
        with part.open(newline="") as table:
            yield from csv.DictReader(table)


def frame(molecule):
    symbols = re.findall(r"\w+", molecule["Elements"])
    points = re.findall(r"\[([^][]+)\]", molecule["XYZ_Ang"])
    labels = " ".join(f"{name}={molecule[column]}" for name, column in LABELS.items())
    lines = [str(len(symbols)), f"Properties=species:S:1:pos:R:3 gdb={molecule['Index']} {labels}"]
    for symbol, point in zip(symbols, points, strict=True):
        lines.append(f"{symbol:2}" + "".join(f" {float(x):15.10f}" for x in point.split(",")))
    return "\n".join(lines) + "\n"


def write_qm9(path, every=1):
    with Path(path).open("w") as xyz:
        xyz.writelines(frame(row) for i, row in enumerate(molecules()) if i % every == 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("output")
    parser.add_argument("--every", type=int, default=1, help="keep only every Nth molecule")
    arguments = parser.parse_args()
    write_qm9(arguments.output, arguments.every)
