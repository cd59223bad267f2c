import json
import pickle

import numpy as np
import pytest

import fastacsf as fa

from ..families import FAMILIES, mixed
from ..samples import QM9, assert_close, cotangent, crystal, molecule

STRUCTURES = fa.Structures.from_ase([molecule(), crystal()])


def some_columns(acsf, seed=0):
    """A third of them, in no order, and one twice."""
    columns = np.random.default_rng(seed).permutation(acsf.n_features)[: acsf.n_features // 3]
    return np.append(columns, columns[0])


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_rows_are_those_columns(family):
    acsf = FAMILIES[family]("float64")
    columns = some_columns(acsf)
    small, expected = acsf.select(columns), acsf.compute(STRUCTURES).values[:, columns]
    assert_close(small.compute(STRUCTURES).values, expected)
    assert_close(small.compute(STRUCTURES, sparse=True).values, expected)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["ani2x", "mixed"])
def test_derivatives_are_those_columns(family):
    acsf = FAMILIES[family]("float64")
    columns = some_columns(acsf)
    small, whole = acsf.select(columns), acsf.jacobian(STRUCTURES, strain=True)
    for sparse in (False, True):
        jacobian = small.jacobian(STRUCTURES, strain=True, sparse=sparse)
        for index in range(2):
            assert_close(jacobian.dense(index), whole.dense(index)[..., columns])
    weights = cotangent((len(STRUCTURES.numbers), len(columns)))
    spread = weights @ np.eye(acsf.n_features)[columns]
    assert_close(small.vjp(STRUCTURES, weights).positions, acsf.vjp(STRUCTURES, spread).positions)
    push = cotangent(STRUCTURES.positions.shape)
    assert_close(small.jvp(STRUCTURES, push), acsf.jvp(STRUCTURES, push)[:, columns])


@pytest.mark.parametrize("family", FAMILIES)
def test_it_is_a_descriptor_like_any_other(family):
    acsf = FAMILIES[family]("float32")
    first = some_columns(acsf)
    small = acsf.select(first)
    assert small.columns == tuple(acsf.columns[column] for column in first)
    assert sum(len(term.picks) for term in small.terms) < acsf.n_features / 2
    assert fa.ACSF.from_json(small.to_json()) == small == pickle.loads(pickle.dumps(small))
    second = some_columns(small, seed=1)
    assert small.select(second) == acsf.select(first[second]) != small
    assert "picks" not in acsf.to_json()


def test_every_way_to_name_columns(acsf):
    last = acsf.select([1006, 1007])
    assert acsf.select([-2, -1]) == acsf.select(slice(1006, None)) == last
    assert acsf.select(np.arange(1008) > 1005) == acsf.select(range(1006, 1008)) == last


def test_columns_with_the_same_neighbours_stay_one_block(acsf):
    assert acsf.select([0, 3, 5, 16, 17, 112, 130]).block_edges.tolist() == [0, 3, 5, 7]


@pytest.mark.slow
def test_each_central_element_can_have_its_own():
    acsf = mixed("float64")
    own = {"H": some_columns(acsf), "C": some_columns(acsf, 1)[:9], "N": [acsf.n_features - 1]}
    whole, small = (each.compute(STRUCTURES) for each in (acsf, acsf.select(own)))
    for symbol, columns in own.items():
        rows = small.rows_of(symbol)
        assert_close(rows[:, : len(columns)], whole.rows_of(symbol)[:, columns])
        assert not rows[:, len(columns) :].any()
    assert small.depends_on_center
    assert not small.rows_of("O").any()


def test_a_feature_file_keeps_it(acsf, qm9, tmp_path):
    small = acsf.select([*range(16), *range(112, 144), *range(16, 32)])
    fa.featurize(QM9, tmp_path / "small.h5", small, sparse=True)
    with fa.open(tmp_path / "small.h5") as data:
        assert data.acsf == small
        np.testing.assert_array_equal(data.values, small.compute(qm9).values)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ([], "at least one"),
        ([1008], "column 1008 is not one of the 1008"),
        ([0.5], "must be indices"),
        ([True, False], "a mask of 1008"),
        ({"Au": [0]}, "a central element must be one of"),
    ],
)
def test_bad_columns_are_refused(acsf, columns, message):
    with pytest.raises(fa.InputError, match=message):
        acsf.select(columns)


@pytest.mark.parametrize(
    ("picks", "message"),
    [
        ([[0, 16, ["H"]]], "no function 16"),
        ([[1, 0, ["H"]]], "the same column"),
        ([[0, 0, ["Au"]]], "not in species"),
        ([[0, -1, ["H"]]], "a pick is"),
        ([[0, 0, "H"]], "a pick is"),
        ([[10**30, 0, ["H"]]], "columns, over"),
        (None, "do not mix"),
    ],
)
def test_picks_edited_by_hand_are_checked(acsf, picks, message):
    config = json.loads(acsf.select([0, 200]).to_json())
    config["terms"][0]["picks"] = picks
    with pytest.raises(fa.InputError, match=message):
        fa.ACSF.from_json(json.dumps(config))
