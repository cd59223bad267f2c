"""Prints n2p2's seconds for a folder's input.data, and its values. Needs conda-forge's `n2p2`."""

import json
import sys
import time

import pynnp

mode = pynnp.Mode()
mode.log.writeToStdout = False
mode.initialize()
mode.loadSettingsFile(f"{sys.argv[1]}/input.nn")
for step in ("ElementMap", "Elements", "Cutoff", "SymmetryFunctions"):
    getattr(mode, f"setup{step}")()
for step in ("Memory", "Cache", "Groups", "ScalingNone"):
    getattr(mode, f"setupSymmetryFunction{step}")()
times = []
for _ in range(3):
    structure = pynnp.Structure()
    structure.setElementMap(mode.elementMap)
    structure.readFromFile(f"{sys.argv[1]}/input.data")
    start = time.perf_counter()
    structure.calculateNeighborList(mode.getMaxCutoffRadius())
    mode.calculateSymmetryFunctionGroups(structure, False)
    times.append(time.perf_counter() - start)
print(json.dumps([min(times), [atom.G for atom in structure.atoms]]))
