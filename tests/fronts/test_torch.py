import copy
import pickle
from dataclasses import dataclass

import numpy as np
import pytest

import fastacsf as fa

from .. import samples
from ..families import FAMILIES

torch = pytest.importorskip("torch")
front = pytest.importorskip("fastacsf.torch")

ACSF = FAMILIES["ani2x"]("float64")


def mixed_batch():
    """A crystal, a molecule, a structure with no atoms, and a slab."""
    slab = samples.crystal()
    slab.pbc[1] = False
    return fa.Structures.from_ase([samples.crystal(), samples.named("H2O"), slab[:0], slab])


class Model:
    """An energy that is not linear in the rows, as a function of the positions and cells."""

    def __init__(self, structures, dtype=torch.float64, module=None):
        torch.manual_seed(0)
        self.module = module or front.SymmetryFunctions(ACSF)
        self.numbers, self.offsets, self.pbc = (
            torch.tensor(x) for x in (structures.numbers, structures.offsets, structures.pbc)
        )
        self.geometry = tuple(
            torch.tensor(x, dtype=dtype, requires_grad=True)
            for x in (structures.positions, structures.cells)
        )
        self.weights = (torch.rand(ACSF.n_features, dtype=torch.float64) / 20).to(dtype)

    def rows(self, positions, cells):
        return self.module(self.numbers, positions, self.offsets, cells, self.pbc)

    def atomic(self, positions, cells):
        return torch.tanh(self.rows(positions, cells) @ self.weights)

    def energy(self, positions, cells):
        return self.atomic(positions, cells).sum()

    def gradient(self, create_graph=False):
        energy = self.energy(*self.geometry)
        return torch.autograd.grad(energy, self.geometry, create_graph=create_graph)


@pytest.fixture
def model():
    return Model(mixed_batch())


@pytest.fixture
def small():
    return Model(fa.Structures.from_ase(samples.crystal()))


def test_gradcheck(model):
    modes = {"check_forward_ad": True, "check_batched_grad": True}
    assert torch.autograd.gradcheck(model.atomic, model.geometry, **modes)
    modes["check_batched_forward_grad"] = True
    assert torch.autograd.gradcheck(model.rows, model.geometry, fast_mode=True, **modes)


def test_gradgradcheck(model):
    modes = {"check_fwd_over_rev": True, "check_batched_grad": True}
    assert torch.autograd.gradgradcheck(model.energy, model.geometry, **modes)
    assert torch.autograd.gradgradcheck(model.rows, model.geometry, fast_mode=True, **modes)


def test_the_transforms_agree_with_plain_autograd(small):
    func, functional, both = torch.func, torch.autograd.functional, (0, 1)
    same, geometry = torch.testing.assert_close, small.geometry
    same(func.grad(small.energy, both)(*geometry), small.gradient())

    jacobian = functional.jacobian(small.atomic, geometry)
    same(func.jacrev(small.atomic, both)(*geometry), jacobian)
    same(func.jacfwd(small.atomic, both)(*geometry), jacobian)
    same(functional.jacobian(small.atomic, geometry, vectorize=True), jacobian)

    hessian = functional.hessian(small.energy, geometry)
    same(func.hessian(small.energy, both)(*geometry), hessian)
    same(func.jacrev(func.jacrev(small.energy, both), both)(*geometry), hessian)
    same(func.jacrev(func.jacfwd(small.energy, both), both)(*geometry), hessian)
    same(functional.hessian(small.energy, geometry, vectorize=True), hessian)

    direction = tuple(map(torch.rand_like, geometry))
    products = (
        each(small.energy, geometry, direction) for each in (functional.hvp, functional.vhp)
    )
    same(*products)


def test_vmap_is_one_call(model, calls):
    positions, cells = model.geometry
    moved = positions[..., None] + 0.02 * torch.rand(*positions.shape, 3)
    gradients = torch.vmap(torch.func.grad(model.energy), (2, None))(moved, cells)
    assert calls == {"vjp": 1}
    expected = [torch.func.grad(model.energy)(each, cells) for each in moved.unbind(2)]
    torch.testing.assert_close(gradients, torch.stack(expected))


def test_derivatives_that_do_not_exist_raise(small):
    positions, cells = small.geometry
    gradient, _ = small.gradient(create_graph=True)
    (curvature,) = torch.autograd.grad(gradient[0, 0], positions, create_graph=True)
    with pytest.raises(NotImplementedError, match="no derivative of a Hessian"):
        curvature.sum().backward()
    with pytest.raises(NotImplementedError, match="forward mode"):
        torch.func.jacfwd(torch.func.jacfwd(small.energy))(positions, cells)


@pytest.mark.parametrize("way", ["inputs", "grad", "func", "everything"])
def test_a_loss_on_forces_trains_the_weights(model, calls, way):
    weights, direction = model.weights.requires_grad_(), torch.rand_like(model.weights) / 50

    def loss(weights):
        model.weights = weights
        if way == "func":
            still = [each.detach() for each in model.geometry]
            return torch.func.grad(model.energy)(*still).square().sum()
        return model.gradient(create_graph=True)[0].square().sum()

    with torch.autograd.set_detect_anomaly(True):
        if way == "func":
            weights.grad = torch.func.grad(loss)(weights)
        elif way == "grad":
            (weights.grad,) = torch.autograd.grad(loss(weights), weights)
        else:
            loss(weights).backward(inputs=[weights] if way == "inputs" else None)
    if way == "everything":
        assert calls["hvp"] == 1
        assert model.geometry[0].grad.isfinite().all()
    else:
        assert calls == {"vjp": 1, "jvp": 1}
    slope = (loss(weights + 1e-6 * direction) - loss(weights - 1e-6 * direction)) / 2e-6
    assert (weights.grad @ direction).item() == pytest.approx(slope.item(), rel=1e-6)


def test_vibrations_have_three_free_translations():
    model = Model(fa.Structures.from_ase(samples.molecule()))
    positions, cells = model.geometry
    hessian = torch.func.hessian(model.energy)(positions, cells)
    assert hessian.abs().max() > 1e-2
    assert hessian.sum(2).abs().max() < 1e-12
    torch.testing.assert_close(hessian, hessian.permute(2, 3, 0, 1))


@pytest.mark.parametrize("own", ["float32", "float64"])
def test_precision_follows_the_positions(own):
    module, structures = front.SymmetryFunctions(fa.ACSF.ani2x(own)), mixed_batch()
    exact = Model(structures, module=module)
    assert np.array_equal(exact.rows(*exact.geometry).detach(), ACSF.compute(structures).values)
    for dtype, tolerance in [(torch.float32, 1e-5), (torch.float16, 0.05), (torch.bfloat16, 0.3)]:
        model = Model(structures, dtype, module)
        for found, expected in zip(model.gradient(), exact.gradient(), strict=True):
            assert found.dtype == dtype
            assert (found - expected).abs().max() < tolerance * expected.abs().max()


def test_tensors_of_another_device(small):
    """PyTorch's lazy backend is a device whose memory NumPy cannot read."""
    pytest.importorskip("torch._lazy.ts_backend").init()
    expected = small.gradient()
    small.geometry = tuple(each.detach().to("lazy").requires_grad_() for each in small.geometry)
    small.weights = small.weights.to("lazy")
    for found, wanted in zip(small.gradient(), expected, strict=True):
        assert found.device.type == "lazy"
        torch.testing.assert_close(found.cpu(), wanted)


def test_checkpoints_and_inference_mode(model):
    checkpoint = torch.utils.checkpoint.checkpoint
    energy = checkpoint(model.energy, *model.geometry, use_reentrant=False)
    torch.testing.assert_close(torch.autograd.grad(energy, model.geometry), model.gradient())
    with torch.inference_mode():
        assert model.energy(*model.geometry) == energy


def test_stress_of_positions_that_were_made_from_the_cell():
    crystal, describe = samples.crystal(), front.SymmetryFunctions(ACSF)
    cell = torch.tensor(crystal.cell.array, requires_grad=True)
    positions = torch.tensor(crystal.get_scaled_positions(wrap=False)) @ cell
    rows = describe(crystal.numbers, positions, cells=cell)
    expected = ACSF.vjp(crystal, np.ones(rows.shape)).strain[0] / crystal.get_volume()
    stress = front.forces_and_stress(rows, positions, cell).stress
    assert np.allclose(stress.numpy(), expected)
    free = positions.detach().requires_grad_()
    with pytest.raises(fa.InputError, match="and these cells"):
        front.forces_and_stress(describe(crystal.numbers, free), free, cell)


def test_stress_is_the_slope_by_a_strain(model):
    positions, cells = model.geometry
    owners = torch.repeat_interleave(model.offsets.diff())

    def strained(strain):
        return model.energy(
            positions + (positions[:, None] @ strain[owners])[:, 0], cells + cells @ strain
        )

    def response(positions, cells):
        energy = model.energy(positions, cells)
        return front.forces_and_stress(energy, positions, cells, model.offsets, create_graph=True)

    forces, stress = response(positions, cells)
    direction = torch.rand_like(cells)
    direction[1] = 0  # the molecule has no cell
    slope = (strained(1e-6 * direction) - strained(-1e-6 * direction)) / 2e-6
    virials = stress * torch.linalg.det(cells).abs()[:, None, None]
    assert (virials * direction).sum().item() == pytest.approx(slope.item(), rel=1e-6)
    torch.testing.assert_close(forces, -model.gradient()[0])
    assert not stress[1].any()
    stress.square().sum().backward()
    assert cells.grad.isfinite().all()
    with pytest.raises(fa.InputError, match="cells must be a tensor that requires"):
        front.forces_and_stress(model.energy(positions, cells), positions, cells.detach())
    with pytest.raises(fa.InputError, match="4 cells for 1 structures"):
        front.forces_and_stress(model.energy(positions, cells), positions, cells)


def test_arguments_are_those_of_structures():
    atoms, module = samples.crystal(), front.SymmetryFunctions(ACSF, threads=1)
    numbers, twice = [*atoms.numbers] * 2, np.tile(atoms.positions, (2, 1))
    twice[4:] += 0.4
    for rest in [
        (),
        ([0, 4, 8],),
        ([0, 4, 8], atoms.cell),
        ([0, 4, 8], atoms.cell.tolist(), True),
        (None, [[4, 0, 0], [0, 5, 0], [0, 0, 0]]),
        (np.array([0, 4, 8], np.int32), [atoms.cell.array] * 2, (1, 0, 1)),
    ]:
        expected = ACSF.compute(fa.Structures(numbers, twice, *rest)).values
        assert np.array_equal(module(numbers, torch.tensor(twice), *rest), expected)
    assert module([], torch.zeros(0, 3)).shape == (0, ACSF.n_features)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1], np.zeros((1, 3))), "floating-point tensor"),
        (([1], torch.zeros(1, 1, 3)), "positions must have shape"),
        ((["H"], torch.zeros(1, 3)), "numbers must be"),
        (([1, 1], torch.zeros(1, 3)), "positions must have shape|offsets must rise"),
        (([2], torch.zeros(1, 3)), "He, which is not in species"),
        (([1], torch.full((1, 3), torch.nan)), "not finite"),
        (([1], torch.zeros(1, 3), [0, 2]), "offsets must rise"),
        (([1], torch.zeros(1, 3), None, [4.0] * 3), "cells must have shape"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(fa.InputError, match=message):
        front.SymmetryFunctions(ACSF)(*arguments)


def test_modules_are_copied_and_pickled(model):
    expected = model.rows(*model.geometry)
    for module in (copy.deepcopy(model.module), pickle.loads(pickle.dumps(model.module))):
        model.module = module
        assert torch.equal(model.rows(*model.geometry), expected)


@pytest.mark.slow
def test_a_term_that_is_defined_again_takes_effect(monkeypatch):
    monkeypatch.setattr(fa.Term, "types", dict(fa.Term.types))

    def row(shift):
        @dataclass(frozen=True)
        class Redefined(fa.Radial):
            def functions(self):
                return fa.Radial(self.cutoff, 1.0, shift).functions()

        module = front.SymmetryFunctions(fa.ACSF(["H"], [Redefined(4.0)]))
        return module([1, 1], torch.eye(3, dtype=torch.float64)[:2])

    assert not torch.equal(row(1.0), row(2.0))


@pytest.mark.slow
def test_compile(model):
    energy = torch.compile(model.energy, fullgraph=True)(*model.geometry)
    torch.testing.assert_close(torch.autograd.grad(energy, model.geometry), model.gradient())

    def loss(weights, positions, cells):
        def energy(positions):
            return torch.tanh(model.rows(positions, cells) @ weights).sum()

        return torch.func.grad(energy)(positions).square().sum()

    step, still = torch.func.grad(loss), [each.detach() for each in model.geometry]
    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(compiled(model.weights, *still), step(model.weights, *still))


@pytest.mark.slow
def test_one_compiled_graph_serves_batches_of_any_size(qm9):
    module = front.SymmetryFunctions(ACSF)
    compiled = torch.compile(module, fullgraph=True, dynamic=True, backend="aot_eager")
    with torch._dynamo.config.patch(error_on_recompile=True):
        for batch in (qm9[:5], qm9[5:14]):
            arguments = map(torch.tensor, (batch.numbers, batch.positions, batch.offsets))
            assert np.array_equal(compiled(*arguments), ACSF.compute(batch).values)


@pytest.mark.slow
def test_an_exported_program_is_differentiable(model):
    positions, cells = model.geometry
    arguments = model.numbers, positions, model.offsets, cells, model.pbc
    expected = model.gradient()
    model.module = torch.export.export(model.module, arguments).module()
    torch.testing.assert_close(model.gradient(), expected)


@pytest.mark.slow
def test_the_stress_example(python):
    lines = python(samples.ROOT / "examples/train_stress.py", "--steps", 100).stdout.splitlines()
    first, *_, last = np.array([line.split(",") for line in lines[1:]], float)[:, 1:]
    assert (last < first / 4).all()


@pytest.mark.slow
def test_the_operators_pass_pytorchs_own_checks(model):
    positions, cells = model.geometry
    fixed = model.numbers, model.pbc, model.offsets, None, ACSF.to_json(), None
    cotangent = torch.rand_like(model.rows(positions, cells))
    motion = [torch.rand_like(each, requires_grad=True) for each in model.geometry]
    still, operators = (positions.detach(), cells.detach()), torch.ops.fastacsf
    torch.library.opcheck(operators.rows, (positions, cells, *fixed))
    torch.library.opcheck(operators.jvp, (*motion, positions, cells, *fixed))
    torch.library.opcheck(operators.vjp, (cotangent, True, positions, cells, *fixed))
    torch.library.opcheck(operators.hvp, (*motion, cotangent, True, *still, *fixed))
