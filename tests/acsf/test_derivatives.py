import numpy as np
import pytest
from ase import Atoms
from scipy.spatial.transform import Rotation

import fastacsf as fa

from .. import samples
from ..families import FAMILIES, SPECIES
from ..samples import assert_close


def finite_differences(acsf, atoms, step=1e-6):
    """The rows' slopes by the positions (centres, atoms, 3, F) and strain (centres, 3, 3, F)."""

    def slope(shift, strain):
        images = [atoms.copy(), atoms.copy()]
        for image, signed in zip(images, (step, -step), strict=True):
            deformation = np.eye(3) + signed * strain
            image.positions = (atoms.positions + signed * shift) @ deformation
            image.cell = atoms.cell.array @ deformation
        ahead, behind = acsf.compute(images)
        return (ahead - behind) / (2 * step)

    n = len(atoms)
    by_position = [slope(shift.reshape(n, 3), 0) for shift in np.eye(3 * n)]
    by_strain = [slope(0, strain.reshape(3, 3)) for strain in np.eye(9)]
    return (
        np.stack(each, axis=1).reshape(n, -1, 3, acsf.n_features)
        for each in (by_position, by_strain)
    )


@pytest.mark.parametrize("family", sorted(set(FAMILIES) - {"ani2x"}))  # its formulas are smith's
def test_every_family_against_finite_differences(family):
    acsf, images = FAMILIES[family]("float64"), [samples.molecule(), samples.crystal()]
    batch = fa.Structures.from_ase(images)
    weights = samples.cotangent((len(batch.numbers), acsf.n_features))
    jacobian, gradient = acsf.jacobian(batch, strain=True), acsf.vjp(batch, weights)
    moves = samples.cotangent(batch.positions.shape)
    rates = acsf.jvp(batch, moves)
    for index, atoms in enumerate(images):
        by_position, by_strain = finite_differences(acsf, atoms)
        own = slice(*batch.offsets[index : index + 2])
        assert_close(jacobian.dense(index), by_position, 2e-6)
        assert_close(jacobian.strain[own], by_strain, 2e-6)
        assert_close(rates[own], np.einsum("caxf,ax->cf", by_position, moves[own]), 2e-6)
        assert_close(
            gradient.positions[own], np.einsum("caxf,cf->ax", by_position, weights[own]), 2e-5
        )
        assert_close(
            gradient.strain[index], np.einsum("cabf,cf->ab", by_strain, weights[own]), 2e-5
        )


@pytest.mark.parametrize(
    "family",
    [name if name == "ani2x" else pytest.param(name, marks=pytest.mark.slow) for name in FAMILIES],
)
def test_float32_derivatives_agree_with_float64(family):
    images = fa.Structures.from_ase([samples.molecule(), samples.crystal(), samples.cloud(20)])

    def derivatives(acsf):
        weights = samples.cotangent((len(images.numbers), acsf.n_features))
        jacobian, gradient = acsf.jacobian(images, strain=True), acsf.vjp(images, weights)
        rates = acsf.jvp(images, samples.cotangent(images.positions.shape))
        return jacobian.values, jacobian.strain, rates, gradient.positions, gradient.strain

    single, double = (derivatives(FAMILIES[family](dtype)) for dtype in ("float32", "float64"))
    for values, expected in zip(single, double, strict=True):
        assert values.dtype == np.float32
        assert abs(values - expected).max() <= 2e-5 * abs(expected).max()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", ["molecule", "crystal"])
def test_vjp_equals_torchani_autograd(kind, dtype):
    acsf, atoms = fa.ACSF.ani2x(dtype), getattr(samples, kind)()
    gradient = acsf.vjp(atoms, samples.cotangent((len(atoms), acsf.n_features)))
    assert_close(gradient.positions, samples.stored(f"ani2x {kind} gradient"), 3e-5)


@pytest.mark.parametrize("name", ["qml", "fchl19"])
def test_jacobian_equals_qmllib(name):
    jacobian = fa.ACSF.preset(name, SPECIES, dtype="float64").jacobian(samples.molecule(), [0, 1])
    assert_close(jacobian.dense(0), samples.stored(f"{name} jacobian").transpose(0, 2, 3, 1), 1e-9)


def test_the_cusp_of_a_straight_triple_gives_the_mean_slope():
    acsf = FAMILIES["smith"]("float64")
    line = Rotation.random(random_state=0).apply([[0, 0, 0], [1.1, 0, 0], [2.3, 0, 0]])
    by_position, _ = finite_differences(acsf, Atoms("HCN", line), 1e-7)
    assert_close(acsf.jacobian(Atoms("HCN", line)).dense(0), by_position, 1e-5)


def test_vjp_has_the_same_bits_at_any_thread_count(acsf, qm9):
    images = [samples.cloud(700, pbc=True), *qm9[:30].to_ase()]
    weights = samples.cotangent((sum(map(len, images)), acsf.n_features))
    serial, parallel = (acsf.vjp(images, weights, threads) for threads in (1, 3))
    assert np.array_equal(serial.positions, parallel.positions)
    assert np.array_equal(serial.strain, parallel.strain)


def test_the_jacobian_is_sparse_and_spans_several_chunks():
    acsf, atoms = FAMILIES["qml"]("float64"), samples.cloud(1000, pbc=True)
    centers, weights = [5, 999], samples.cotangent((2, acsf.n_features))
    jacobian = acsf.jacobian(atoms, centers)
    assert len(jacobian.values) < 300
    expected = acsf.vjp(atoms, weights, centers=centers).positions
    assert_close(np.einsum("caxf,cf->ax", jacobian.dense(0), weights), expected)


def test_lone_atoms_and_a_wrong_cotangent(acsf):
    assert not acsf.vjp([Atoms("H"), Atoms()], np.ones((1, 1008))).positions.any()
    with pytest.raises(fa.InputError, match=r"cotangent must be numbers of shape \(1, 1008\)"):
        acsf.vjp(Atoms("H"), np.ones(1008))
