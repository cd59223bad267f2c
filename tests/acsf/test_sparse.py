"""Sparse rows and Jacobians: the bits of the dense ones, in only the blocks in use."""

import numpy as np
import pytest
from ase import Atoms

import fastacsf as fa
from fastacsf.acsf import sparse
from fastacsf.acsf.terms import layout

from .. import reference, samples
from ..families import FAMILIES


def sparse_rows(acsf, structures, centers=None, threads=None):
    return acsf.engine.compute_sparse(acsf.engine.walk(structures, centers, threads))


def assert_identical(first, second):
    for field in ("edges", "blocks", "block_offsets", "values", "value_offsets"):
        assert np.array_equal(getattr(first, field), getattr(second, field)), field


def images():
    return [
        samples.molecule(),
        Atoms("H"),
        Atoms(),
        samples.crystal(),
        samples.cloud(30, spacing=2),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_has_the_dense_bits(family):
    acsf = FAMILIES[family]("float64")
    assert np.array_equal(sparse_rows(acsf, images()).dense(), acsf.compute(images()).values)
    dense, held = (acsf.jacobian(images(), strain=True, sparse=flag) for flag in (False, True))
    assert np.array_equal(held.values.dense(), dense.values)
    assert np.array_equal(held.strain.dense(), dense.strain)
    assert np.array_equal(held.dense(3, [2, 0]), dense.dense(3, [2, 0]))


def test_only_blocks_with_a_neighbour_are_held(acsf, qm9):
    rows, jacobian = sparse_rows(acsf, qm9), acsf.jacobian(qm9[-20:], sparse=True)
    assert np.diff(acsf.block_edges).tolist() == [16] * 7 + [32] * 28
    for matrix in (rows, jacobian.values):
        filled = np.add.reduceat(abs(matrix.dense()), acsf.block_edges[:-1], axis=-1) > 0
        filled = filled.reshape(len(matrix), -1, 35).any(axis=1)
        assert filled.sum() <= len(matrix.blocks) <= 1.01 * filled.sum()
    assert jacobian.nbytes < 0.12 * acsf.jacobian(qm9[-20:]).nbytes


def test_the_bytes_depend_on_neither_threads_nor_batches(acsf, qm9, monkeypatch):
    batch = fa.Structures.from_ase([*qm9[:40].to_ase(), samples.cloud(400, pbc=True), Atoms("H")])
    expected = sparse_rows(acsf, batch, threads=1)
    halves = [sparse_rows(acsf, part) for part in (batch[:7], batch[7:])]
    assert_identical(type(expected).concatenate(halves), expected)
    # Many calls, results that outgrow their estimate, and drafts that outgrow their space.
    monkeypatch.setattr(sparse, "_ROWS_AT_ONCE", 4)
    monkeypatch.setattr(sparse, "_ROWS_IN_PLACE", 200)
    monkeypatch.setattr(sparse, "scratch", lambda dtype, _: np.empty(20_000, dtype))
    assert_identical(sparse_rows(acsf, batch, threads=3), expected)
    assert_identical(sparse_rows(acsf, batch, "O"), expected[np.flatnonzero(batch.numbers == 8)])
    molecules = sparse_rows(acsf, qm9, threads=3)
    assert_identical(sparse_rows(acsf, qm9, threads=1), molecules)  # drafted in the result itself
    assert sparse_rows(acsf, []).shape == (0, acsf.n_features)


def test_jacobians_join_in_either_form(acsf, qm9):
    whole = acsf.jacobian(qm9[:5], strain=True, sparse=True)
    parts = [acsf.jacobian(part, strain=True, sparse=True) for part in (qm9[:2], qm9[2:5])]
    joined = fa.Jacobian.concatenate(parts)
    assert_identical(joined.values, whole.values)
    assert_identical(joined.strain, whole.strain)
    mixed = fa.Jacobian.concatenate([parts[0], acsf.jacobian(qm9[2:5], strain=True)])
    assert np.array_equal(mixed.dense(4), whole.dense(4))
    with pytest.raises(fa.InputError, match="strain"):
        fa.Jacobian.concatenate([whole, acsf.jacobian(qm9[0])])


@pytest.mark.slow
def test_many_elements_cost_only_the_blocks_in_use():
    acsf, atoms = fa.ACSF.smith(range(1, 90)), samples.crystal()
    atoms.numbers = [89, 3, 41, 41]
    rows = sparse_rows(acsf, atoms)
    assert (acsf.n_features, len(acsf.block_edges) - 1) == (129_584, 89 + 4005)
    assert len(rows.values) == 4 * (3 * 16 + 6 * 32)
    samples.assert_close(rows.dense()[:1], reference.features(acsf, atoms, [0]))
    held = acsf.jacobian(atoms, sparse=True)
    assert np.array_equal(held.dense(0), acsf.jacobian(atoms).dense(0))


def test_too_many_blocks_are_joined(acsf, qm9, monkeypatch):
    monkeypatch.setattr(layout, "MAX_BLOCKS", 10)
    rows = sparse_rows(fa.ACSF.ani2x(), qm9[:30])
    assert len(rows.edges) == 10
    assert np.array_equal(rows.dense(), acsf.compute(qm9[:30]).values)


@pytest.mark.parametrize("method", ["compute", "compute_sparse"])
def test_a_walk_counts_lone_centres_and_finds_the_shortest_distance(acsf, method, monkeypatch):
    monkeypatch.setattr(sparse, "_ROWS_AT_ONCE", 4)
    cloud = samples.cloud(100)
    walk = acsf.engine.walk([Atoms("H"), cloud, Atoms("H2", [[0, 0, 0], [9, 0, 0]])], None, 2)
    for _ in range(2):
        getattr(acsf.engine, method)(walk)
    assert walk.isolated == 3
    assert walk.shortest == pytest.approx(np.unique(cloud.get_all_distances())[1])
    lone = walk.rows(0, 1)
    getattr(acsf.engine, method)(lone)
    assert (lone.isolated, lone.shortest) == (1, np.inf)
