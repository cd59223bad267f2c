import numpy as np
import pytest

import fastacsf as fa

from .. import samples
from ..families import FAMILIES

torch = pytest.importorskip("torch")
front = pytest.importorskip("fastacsf.torch")


@pytest.fixture
def batch():
    slab = samples.crystal()
    slab.pbc[1] = False
    structures = fa.Structures.from_ase([samples.crystal(), samples.named("H2O"), slab])
    module = front.SymmetryFunctions(FAMILIES["qml"]("float64"))
    positions, cells = (
        torch.tensor(x, requires_grad=True) for x in (structures.positions, structures.cells)
    )

    def values(positions, cells):
        return module(structures.numbers, positions, structures.offsets, cells, structures.pbc)

    return values, positions, cells


def test_gradcheck_by_positions_and_cells(batch):
    values, *geometry = batch
    assert torch.autograd.gradcheck(values, geometry, fast_mode=True)


def test_the_backward_pass_is_differentiable_by_the_cotangent(batch):
    values, *geometry = batch

    def gradients(cotangent):
        return torch.autograd.grad(values(*geometry), geometry, cotangent, create_graph=True)

    cotangent = torch.rand_like(values(*geometry), requires_grad=True)
    assert torch.autograd.gradcheck(gradients, cotangent, fast_mode=True)


def test_a_loss_on_forces_trains_the_weights(batch):
    values, positions, cells = batch
    torch.manual_seed(0)
    weights, direction = torch.rand(2, values(positions, cells).shape[1], dtype=torch.float64) / 50

    def loss(weights):
        energy = torch.tanh(values(positions, cells) @ weights).sum()
        return torch.autograd.grad(energy, positions, create_graph=True)[0].square().sum()

    loss(weights.requires_grad_()).backward()
    slope = (loss(weights + 1e-6 * direction) - loss(weights - 1e-6 * direction)) / 2e-6
    assert (weights.grad @ direction).item() == pytest.approx(slope.item(), rel=1e-6)
    assert positions.grad.isnan().all()


def test_second_derivatives_raise(batch):
    values, positions, cells = batch
    (forces,) = torch.autograd.grad(values(positions, cells).sum(), positions, create_graph=True)
    with pytest.raises(NotImplementedError, match="second derivatives"):
        torch.autograd.grad(forces[0, 0], positions)
    with pytest.raises(NotImplementedError, match="second derivatives"):
        torch.autograd.functional.hessian(lambda x: values(x, cells).sum(), positions)


@pytest.mark.parametrize("workers", [0, 2])
def test_data_loader(tmp_path, acsf, qm9, workers):
    fa.featurize(qm9, tmp_path / "out", acsf, part_atoms=500)
    data, expected, seen = front.FeatureDataset(tmp_path / "out"), acsf.compute(qm9), []
    assert data[0]["features"].shape == (5, 1008)
    for batch in torch.utils.data.DataLoader(
        data, 32, True, num_workers=workers, collate_fn=front.collate
    ):
        chosen = batch["index"].numpy()
        assert np.array_equal(batch["features"], expected[chosen].values)
        assert np.array_equal(batch["offsets"], expected[chosen].offsets)
        assert np.array_equal(batch["structure"].bincount(), qm9.sizes[chosen])
        assert np.array_equal(batch["U0"], qm9.properties["U0"][chosen])
        seen += chosen.tolist()
    assert sorted(seen) == list(range(200))
