"""The stored form of a basis and its labels' settings, which docs/models.md describes."""

import json
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from os import PathLike

import numpy as np

from ..acsf.descriptor import ACSF
from ..data.elements import SYMBOLS
from ..errors import InputError, check_choice
from ..store.file import reading
from ..store.parts import StoredOutput, StoredPart
from .basis import KERNELS, AtomKernel, Basis, ElementBasis
from .equations import Problem
from .targets import Targets

MODEL_VERSION = 1
"""It rises whenever the same numbers would mean another model."""

_OF_AN_ELEMENT = ("columns", "mean", "points")


def problem_fields(problem: Problem) -> tuple[dict[str, object], dict[str, np.ndarray]]:
    """The attributes and the datasets."""
    basis = problem.basis
    numbers = np.array([each.number for each in basis.elements])
    attributes = {
        "model_version": MODEL_VERSION,
        "count": len(basis),
        "descriptor": basis.acsf.to_json(),
        "targets": json.dumps(asdict(problem.targets)),
        "kernel": basis.kernel.kind,
        "gamma": basis.kernel.gamma,
    }
    arrays = {"elements": numbers, "element_energies": problem.element_energies[numbers]}
    for each in basis.elements:
        arrays |= {f"basis/{SYMBOLS[each.number]}/{n}": getattr(each, n) for n in _OF_AN_ELEMENT}
    return attributes, arrays


@contextmanager
def opened(path: str | PathLike[str], content: str) -> Iterator[StoredPart]:
    with closing(StoredOutput(path, content)) as output, reading(path):
        if (version := output.attributes["model_version"]) > MODEL_VERSION:
            raise InputError(f"{path}: model version {version} needs a newer fastacsf")
        yield output.parts[0]


def is_model(path: str | PathLike[str]) -> bool:
    with suppress(InputError), closing(StoredOutput(path, "model")):
        return True
    return False


def read_problem(part: StoredPart) -> Problem:
    stated = part.attributes
    check_choice("kernel", stated["kernel"], KERNELS)
    acsf = ACSF.from_json(stated["descriptor"])
    kernel = AtomKernel(stated["kernel"], float(stated["gamma"]))
    numbers, elements = part.read("elements"), []
    for number in numbers.tolist():
        columns, mean, points = (part.read(f"basis/{SYMBOLS[number]}/{n}") for n in _OF_AN_ELEMENT)
        in_range = ((columns >= 0) & (columns < acsf.n_features)).all()
        if not in_range or not columns.shape == mean.shape == points.shape[1:]:
            raise InputError(f"{part.place}: its basis does not fit its descriptor")
        elements.append(ElementBasis(number, kernel, columns, mean, points.astype(np.float64)))
    energies = np.zeros(len(SYMBOLS))
    energies[numbers] = part.read("element_energies")
    return Problem(Basis(acsf, elements), Targets(**json.loads(stated["targets"])), energies)
