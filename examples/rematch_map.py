"""A REMatch map of molecules, with a diverse subset marked on it.

python examples/rematch_map.py qm9.xyz --color gap -o map.png
"""

import argparse

import numpy as np

import fastacsf as fa
from fastacsf import plot

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path")
parser.add_argument("--color", default="gap", help="the label to colour by")
parser.add_argument("--sample", type=int, default=3000, help="how many molecules to map")
parser.add_argument("--count", type=int, default=20, help="the size of the diverse subset")
parser.add_argument("-o", "--output", default="map.png")
options = parser.parse_args()

molecules = fa.read(options.path, keep=options.color)
molecules = molecules[np.random.default_rng(0).permutation(len(molecules))[: options.sample]]
features = fa.ACSF.smith(np.unique(molecules.numbers)).compute(molecules)
kernel = fa.REMatchKernel(alpha=0.1, match_species=True)

diverse = fa.farthest_points(kernel, features, options.count)
for name, distance in zip(diverse.ids, diverse.distances, strict=True):
    print(f"{name}, {distance:.3f}")

figure = plot.kernel_map(
    kernel(features), molecules.properties[options.color], options.color, marked=diverse.indices
)
figure.savefig(options.output)
