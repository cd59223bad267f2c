"""Write examples/cuau_md.xyz: molecular dynamics of a CuAu alloy as it is heated, by ASE's EMT."""

from pathlib import Path

import numpy as np
from ase import units
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.md.langevin import Langevin

import fastacsf as fa

TARGET = Path(__file__).resolve().parents[1] / "examples/cuau_md.xyz"
KELVINS = [500] * 30 + [1500] * 10  # one for each frame
STEPS_BETWEEN_FRAMES = 40

if __name__ == "__main__":
    random = np.random.default_rng(0)
    atoms = bulk("Cu", a=3.85, cubic=True) * (2, 2, 1)
    atoms.symbols = random.permutation(["Cu", "Au"] * 8)
    atoms.calc = EMT()
    dynamics = Langevin(
        atoms, 5 * units.fs, temperature_K=500, friction=0.1, fixcm=False, rng=random
    )
    dynamics.run(5 * STEPS_BETWEEN_FRAMES)
    frames = []
    for kelvin in KELVINS:
        dynamics.set_temperature(temperature_K=kelvin)
        dynamics.run(STEPS_BETWEEN_FRAMES)
        frame = fa.Structures(
            atoms.numbers,
            atoms.positions.round(5),
            cells=atoms.cell,
            properties={"energy": [round(atoms.get_potential_energy(), 5)]},
            atom_properties={"forces": atoms.get_forces().round(5)},
        )
        frames.append(frame)
    fa.write(TARGET, frames, overwrite=True)
