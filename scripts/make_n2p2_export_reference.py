"""Write tests/fixtures/n2p2_export.json: what n2p2 makes of the files that fastacsf exports.

Run `python -m scripts.make_n2p2_export_reference PATH/TO/nnp-scaling`, with conda-forge's `n2p2`.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests.acsf.test_n2p2_export import CASES, FIXTURE, export


def scaled_by_n2p2(case, program, folder):
    export(case, folder)
    (folder / "scaling.data").unlink()
    subprocess.run([program, "10"], cwd=folder, check=True, capture_output=True)
    atoms = (folder / "function.data").read_text().splitlines()[1:4]
    return {
        "input.nn": (folder / "input.nn").read_text(),
        "scaling.data": np.loadtxt(folder / "scaling.data").tolist(),
        "values": [list(map(float, line.split()[1:])) for line in atoms],
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        cases = {case: scaled_by_n2p2(case, sys.argv[1], Path(scratch, case)) for case in CASES}
    FIXTURE.write_text(json.dumps(cases) + "\n")
