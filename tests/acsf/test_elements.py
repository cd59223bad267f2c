"""Weights for each element, and centres that are chosen by element."""

import dataclasses
import json

import numpy as np
import pytest

import fastacsf as fa

from .. import reference, samples
from ..families import SPECIES, WEIGHTS
from ..samples import assert_close


def test_equal_weights_sum_the_blocks_of_all_species(acsf):
    terms = [dataclasses.replace(term, weights=1) for term in acsf.terms]
    blind, atoms = fa.ACSF(acsf.species, terms), samples.molecule()
    rows = acsf.compute(atoms).values
    sums = rows[:, :112].reshape(-1, 7, 16).sum(1), rows[:, 112:].reshape(-1, 28, 32).sum(1)
    assert_close(blind.compute(atoms).values, np.hstack(sums))


def test_weights_in_a_config_file_and_in_column_names():
    acsf = fa.ACSF(
        ["H", "O"], [fa.Radial(3, weights={8: 2, "h": 1}), fa.Radial(3, weights=WEIGHTS)]
    )
    assert json.loads(acsf.to_json())["terms"][0]["weights"] == {"H": 1, "O": 2}
    assert fa.ACSF.from_json(acsf.to_json()) == acsf
    assert [name.split()[1] for name in acsf.columns] == ["weighted", "weighted[0]", "weighted[1]"]
    assert "weights" not in fa.ACSF(["H"], [fa.Radial(3, weighted=True)]).to_json()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"weights": {"H": 1}}, "weights lack O"),
        ({"weights": {"H": 1, "O": [1, 2]}}, "as many numbers"),
        ({"weights": {"H": 1, 1: 2, "O": 1}}, "each element once"),
        ({"weights": {"H": np.nan, "O": 1}}, "the weight of H"),
        ({"weights": [1, 2]}, "a dict by element"),
        ({"weights": 1, "weighted": True}, "not both"),
        ({"weights": 1, "neighbors": "H"}, "not weighted"),
    ],
)
def test_senseless_weights(keywords, message):
    with pytest.raises(fa.InputError, match=message):
        fa.ACSF(["H", "O"], [fa.Radial(3, **keywords)])


@pytest.mark.slow
def test_wacsf_has_the_published_grid_at_any_number_of_species():
    acsf, atoms = fa.ACSF.wacsf(range(1, 90)), samples.cloud(12, elements=["H", "Au", "Ac"])
    radial, angular = acsf.terms
    assert acsf.n_features == fa.ACSF.preset("wacsf", ["H"]).n_features == 32
    assert fa.ACSF.wacsf(SPECIES, weights=WEIGHTS).n_features == 64
    assert (*radial.eta, *radial.shifts[:2]) == pytest.approx((4.5, 0.5, 0.8333), abs=1e-4)
    assert angular.eta[::2] == pytest.approx(
        [0.5, 0.1685744, 0.0836777, 0.0498615, 0.0330612], 1e-5
    )
    assert_close(acsf.compute(atoms).values, reference.features(acsf, atoms))


@pytest.mark.parametrize(
    "centers",
    [
        ["O", "N"],
        {"n", "O"},
        np.array(["N", "O"]),
        lambda batch: batch.numbers > 6,
        lambda _: ("N", "O"),
    ],
)
def test_centers_by_element_or_by_a_function(acsf, qm9, centers):
    batch = qm9[:12]
    rows, expected = acsf.compute(batch, centers=centers), acsf.compute(batch, batch.numbers > 6)
    assert np.array_equal(rows.values, expected.values)
    assert np.array_equal(rows.offsets, expected.offsets)


@pytest.mark.parametrize("centers", ["Au", ["O", 1], [1, "O"], lambda _: 3])
def test_senseless_centers(acsf, centers):
    with pytest.raises(fa.InputError, match="centers"):
        acsf.compute(samples.molecule(), centers=centers)
