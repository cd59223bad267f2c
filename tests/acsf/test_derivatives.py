import numpy as np
import pytest
from ase import Atoms
from scipy.spatial.transform import Rotation

import fastacsf as fa

from .. import samples
from ..families import FAMILIES, SPECIES
from ..samples import assert_close

CUSPED = {"smith", "qml", "fchl19"}  # they have a slope by θ at a straight triple


def bent(angle):
    """Three atoms along no axis, that far from a straight line."""
    points = [[-1.1, 0, 0], [0, 0, 0], [1.2 * np.cos(angle), 1.2 * np.sin(angle), 0]]
    return Atoms("HCN", Rotation.random(random_state=0).apply(points))


def central_difference(function, atoms, velocities, strain, step=1e-6):
    images = [atoms.copy(), atoms.copy()]
    for image, signed in zip(images, (step, -step), strict=True):
        image.positions += signed * (velocities + atoms.positions @ strain)
        image.cell = atoms.cell.array @ (np.eye(3) + signed * strain)
    return (function(images[0]) - function(images[1])) / (2 * step)


def finite_differences(acsf, atoms, step=1e-6):
    """The rows' slopes by the positions (centres, atoms, 3, F) and strain (centres, 3, 3, F)."""

    def slope(shift, strain):
        return central_difference(lambda a: acsf.compute(a).values, atoms, shift, strain, step)

    n = len(atoms)
    by_position = [slope(shift.reshape(n, 3), np.zeros((3, 3))) for shift in np.eye(3 * n)]
    by_strain = [slope(0, strain.reshape(3, 3)) for strain in np.eye(9)]
    return (
        np.stack(each, axis=1).reshape(n, -1, 3, acsf.n_features)
        for each in (by_position, by_strain)
    )


def check_derivatives(acsf, exact, atoms):
    """Every derivative of `acsf`, against central differences of its float64 twin."""

    def check(found, expected):
        tolerance = 5e-5 if acsf.dtype == np.float32 else 1e-6
        assert found.dtype == acsf.dtype
        assert found.shape == expected.shape
        assert abs(found - expected).max() <= tolerance * max(1, abs(expected).max())

    rng = np.random.default_rng(0)
    weights = rng.normal(size=(len(atoms), acsf.n_features))
    moves, strain = rng.normal(size=(len(atoms), 3)), rng.normal(size=(3, 3))
    by_position, by_strain = finite_differences(exact, atoms)

    jacobian = acsf.jacobian(atoms, strain=True)
    check(jacobian.dense(0), by_position)
    check(jacobian.strain, by_strain)
    sparse = acsf.jacobian(atoms, strain=True, sparse=True)
    assert np.array_equal(sparse.dense(0), jacobian.dense(0))
    assert np.array_equal(sparse.strain.dense(), jacobian.strain)

    rates = np.einsum("caxf,ax->cf", by_position, moves)
    check(acsf.jvp(atoms, moves, [strain]), rates + np.einsum("cabf,ab->cf", by_strain, strain))
    gradient = acsf.vjp(atoms, weights)
    check(gradient.positions, np.einsum("caxf,cf->ax", by_position, weights))
    check(gradient.strain[0], np.einsum("cabf,cf->ab", by_strain, weights))

    def stacked(gradient):
        return np.vstack([gradient.positions, *gradient.strain])

    # Where a third derivative jumps, as for a compact bump, the differences err by 20 steps.
    changes = central_difference(
        lambda a: stacked(exact.vjp(a, weights)), atoms, moves, strain, step=2e-8
    )
    check(stacked(acsf.hvp(atoms, weights, moves, [strain])), changes)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("family", FAMILIES)
def test_every_derivative_against_finite_differences(family, dtype):
    acsf, exact = FAMILIES[family](dtype), FAMILIES[family]("float64")
    angles = [0.05] if family in CUSPED else [0.05, 1e-3, 1e-5, 1e-7, 1e-10, 0]
    for atoms in (samples.molecule(), samples.crystal(), *map(bent, angles)):
        check_derivatives(acsf, exact, atoms)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", ["molecule", "crystal"])
def test_vjp_equals_torchani_autograd(kind, dtype):
    acsf, atoms = fa.ACSF.ani2x(dtype), getattr(samples, kind)()
    gradient = acsf.vjp(atoms, samples.cotangent((len(atoms), acsf.n_features)))
    assert_close(gradient.positions, samples.stored(f"ani2x {kind} gradient"), 3e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qml", "fchl19"])
def test_jacobian_equals_qmllib(name):
    jacobian = fa.ACSF.preset(name, SPECIES, dtype="float64").jacobian(samples.molecule(), [0, 1])
    assert_close(jacobian.dense(0), samples.stored(f"{name} jacobian").transpose(0, 2, 3, 1), 1e-9)


@pytest.mark.slow
def test_the_cusp_of_a_straight_triple_gives_the_mean_slope():
    acsf, atoms = FAMILIES["smith"]("float64"), bent(0)
    weights, moves = samples.cotangent((3, acsf.n_features)), samples.cotangent((3, 3))
    by_position, _ = finite_differences(acsf, atoms, 1e-7)
    assert_close(acsf.jacobian(atoms).dense(0), by_position, 1e-5)
    assert_close(acsf.jvp(atoms, moves), np.einsum("caxf,ax->cf", by_position, moves), 1e-5)
    gradient = np.einsum("caxf,cf->ax", by_position, weights)
    assert_close(acsf.vjp(atoms, weights).positions, gradient, 1e-5)

    units = np.eye(9).reshape(9, 3, 3)
    hessian = np.array([acsf.hvp(atoms, weights, unit).positions.ravel() for unit in units])
    assert_close(hessian, hessian.T, 1e-6)
    assert 0 < abs(hessian).max() < 1e3


@pytest.mark.slow
def test_the_bits_do_not_depend_on_the_threads(acsf, qm9):
    """The cloud has more neighbours than the gradient's loop makes room for at first."""
    batch = fa.Structures.from_ase([samples.cloud(2000, spacing=1.3, pbc=True), *qm9[:30].to_ase()])
    weights = samples.cotangent((len(batch.numbers), acsf.n_features))
    moves = samples.cotangent(batch.positions.shape)

    def derivatives(threads):
        jacobian = acsf.jacobian(batch[1:], strain=True, threads=threads)
        curvature = acsf.hvp(batch, weights, moves, threads=threads)
        return *acsf.vjp(batch, weights, threads), *curvature, jacobian.values, jacobian.strain

    serial = derivatives(1)
    np.testing.assert_equal(derivatives(3), serial)
    power = (acsf.jvp(batch, moves) * weights).sum()
    assert (serial[0] * moves).sum() == pytest.approx(power, rel=1e-3)


@pytest.mark.slow
def test_the_jacobian_is_sparse_and_spans_several_chunks():
    acsf, atoms = FAMILIES["qml"]("float64"), samples.cloud(1000, pbc=True)
    centers, weights = [5, 999], samples.cotangent((2, acsf.n_features))
    jacobian = acsf.jacobian(atoms, centers)
    assert len(jacobian.values) < 300
    expected = acsf.vjp(atoms, weights, centers=centers).positions
    assert_close(np.einsum("caxf,cf->ax", jacobian.dense(0), weights), expected)


@pytest.mark.slow
def test_lone_atoms_and_a_wrong_cotangent(acsf):
    lone, ones = [Atoms("H"), Atoms()], np.ones((1, 1008))
    assert not acsf.vjp(lone, ones).positions.any()
    assert not acsf.hvp(lone, ones, np.ones((1, 3))).positions.any()
    assert not acsf.jacobian(lone, strain=True, sparse=True).strain.dense().any()
    with pytest.raises(fa.InputError, match=r"cotangent must be numbers of shape \(1, 1008\)"):
        acsf.vjp(Atoms("H"), np.ones(1008))
