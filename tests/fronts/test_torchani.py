import copy
import pickle

import numpy as np
import pytest
from ase.build import bulk

import fastacsf as fa

from .. import samples

torch = pytest.importorskip("torch")
torchani = pytest.importorskip("torchani")
front = pytest.importorskip("fastacsf.torchani")

SYMBOLS = ("H", "C", "N", "O")
EXACT = {"rtol": 1e-9, "atol": 1e-10}


def molecules():
    """Atomic numbers and coordinates, with padding at the end and in the middle."""
    images = [samples.molecule(), samples.named("H2O"), samples.named("CH4")]
    numbers, coords = torch.full((3, 9), -1), torch.zeros(3, 9, 3, dtype=torch.float64)
    for row, (atoms, places) in enumerate(
        zip(images, [range(9), [0, 4, 5], range(5)], strict=True)
    ):
        numbers[row, list(places)] = torch.tensor(atoms.numbers)
        coords[row, list(places)] = torch.tensor(atoms.positions)
    return numbers, coords.requires_grad_(), None, None


def crystal(pbc=(True, True, True)):
    atoms = samples.crystal()
    if all(pbc):  # in a slab, TorchANI wraps along Cartesian axes instead of cell vectors
        atoms.positions[1] += 2 * atoms.cell[0]
    coords, cell = (
        torch.tensor(x, requires_grad=True) for x in (atoms.positions[None], atoms.cell.array)
    )
    return torch.tensor(atoms.numbers)[None], coords, cell, torch.tensor(pbc)


INPUTS = {"molecules": molecules, "crystal": crystal, "slab": lambda: crystal((True, False, True))}


def indices(numbers):
    return torchani.nn.SpeciesConverter(SYMBOLS)(numbers)


def models(build=torchani.arch.simple_ani, cutoff_fn="cosine", **options):
    """A plain and an accelerated one. With the cosine, they run on the loops of ANI-2x."""
    torch.manual_seed(0)
    plain = build(SYMBOLS, "wb97x-631gd", cutoff_fn=cutoff_fn, **options).double()
    return plain, front.accelerate(copy.deepcopy(plain))


def response(model, numbers, coords, cell, pbc, **options):
    """The energies, their gradients, and one product with the Hessian."""
    leaves = [coords] if cell is None else [coords, cell]
    energies = model((numbers, coords), cell, pbc, **options).energies
    gradients = torch.autograd.grad(energies.sum(), leaves, create_graph=True)
    along = [torch.tensor(samples.cotangent(leaf.shape)) for leaf in leaves]
    return energies, gradients, torch.autograd.grad(gradients, leaves, along)


@pytest.fixture
def no_sums_of_torchani(monkeypatch):
    def forbid():
        monkeypatch.delattr(torchani.AEVComputer, "_pyaev_compute_from_neighbors")
        monkeypatch.delattr(torchani.neighbors, "_all_pairs_pbc")

    return forbid


@pytest.mark.parametrize(
    "build",
    [
        lambda kind: kind.like_2x(),
        pytest.param(lambda kind: kind.like_1x(cutoff_fn="smooth"), marks=pytest.mark.slow),
        lambda kind: kind("ani2x", "ani2x", 4, "auto", neighborlist="all_pairs"),
        pytest.param(lambda kind: kind.like_2x(cutoff_fn="dummy"), marks=pytest.mark.slow),
        pytest.param(
            lambda kind: kind.like_1x(cutoff_fn=torchani.cutoffs._AltCutoffSmooth()),
            marks=pytest.mark.slow,
        ),
        pytest.param(
            lambda kind: kind.from_constants(4.5, 3, 9, [1, 2], 4, 6.5, [1.2], [0.4, 2], 5),
            marks=pytest.mark.slow,
        ),
    ],
)
@pytest.mark.parametrize("inputs", INPUTS)
def test_rows_agree(build, inputs):
    theirs, ours = build(torchani.AEVComputer).double(), build(front.AEVComputer).double()
    numbers, *geometry = INPUTS[inputs]()
    elements = indices(numbers)
    expected = theirs(elements, *geometry)
    torch.testing.assert_close(ours(elements, *geometry), expected, **EXACT)
    neighbors = theirs.neighborlist(theirs.radial.cutoff, elements, *geometry)
    torch.testing.assert_close(ours.compute_from_neighbors(elements, neighbors), expected, **EXACT)


def test_single_precision_and_the_older_call():
    numbers, coords, _, _ = molecules()
    arguments = indices(numbers), coords.float()
    with pytest.warns(UserWarning, match="signature"):
        _, rows = front.AEVComputer.like_2x()(arguments)
    torch.testing.assert_close(rows, torchani.AEVComputer.like_2x()(*arguments))


@pytest.mark.parametrize("inputs", INPUTS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"repulsion": False, "ensemble_size": 2},
        {"build": torchani.arch.simple_aniq},
        pytest.param({"cutoff_fn": "smooth"}, marks=pytest.mark.slow),
    ],
    ids=["repulsion", "ensemble", "charges", "smooth"],
)
def test_models_agree(options, inputs, no_sums_of_torchani):
    plain, fast = models(**options)
    expected = response(plain, *INPUTS[inputs]())
    no_sums_of_torchani()
    torch.testing.assert_close(response(fast, *INPUTS[inputs]()), expected, **EXACT)


def test_pairs_are_listed_only_for_other_potentials(monkeypatch):
    _, fast = models()
    monkeypatch.delattr("fastacsf.torchani.neighbors.find_pairs")
    with pytest.raises(NameError):
        response(fast, *crystal())
    fast.set_enabled("repulsion_xtb", False)
    response(fast, *crystal())


@pytest.mark.parametrize("cutoff", [6.0, 13.0])
def test_the_neighbour_list_has_each_pair_once(cutoff):
    plain, fast = models()

    def clouds():
        positions = np.array([samples.cloud(40, seed).positions for seed in (0, 1)])
        numbers = torch.ones(2, 40, dtype=torch.int64)
        numbers[0, 3::7] = -1
        return numbers, torch.tensor(positions)

    for inputs in (clouds, crystal, INPUTS["slab"]):
        found = [tuple(each.neighborlist(cutoff, *inputs()))[1].sort()[0] for each in (plain, fast)]
        torch.testing.assert_close(*found, **EXACT)


def test_pairs_that_are_left_out_add_nothing():
    class Apart(torchani.neighbors.AllPairs):
        def forward(self, cutoff, *arguments):
            return super().forward(cutoff / 2, *arguments)

    for inputs in (molecules(), crystal()):
        plain, fast = models(repulsion=False, neighborlist=Apart())
        torch.testing.assert_close(response(fast, *inputs), response(plain, *inputs), **EXACT)
    with pytest.warns(UserWarning, match="experimental"):
        split = {"molecule_idxs": torch.tensor([0, 0, 0, 1])}
        torch.testing.assert_close(*(response(m, *crystal(), **split) for m in models()), **EXACT)


def test_gradients_by_the_vectors_of_the_list():
    def by_vectors(model):
        numbers, *geometry = crystal()
        neighbors = model.neighborlist(model.cutoff, numbers, *geometry)
        vectors = neighbors.diff_vectors
        energies = model.compute_from_neighbors(indices(numbers), neighbors)["energies"]
        return vectors.T @ torch.autograd.grad(energies, vectors)[0]

    torch.testing.assert_close(*map(by_vectors, models()), **EXACT)


def test_hessians_and_frequencies_agree():
    atoms = samples.named("H2O")
    numbers, masses = torch.tensor(atoms.numbers)[None], torch.tensor(atoms.get_masses())[None]
    coords = torch.tensor(atoms.positions)[None]
    plain, fast = models()
    hessians = [
        torchani.grad.energies_forces_and_hessians(model, numbers, coords).hessians
        for model in (plain, fast)
    ]
    torch.testing.assert_close(*hessians, **EXACT)
    frequencies = [torchani.grad.vibrational_analysis(masses, each).freqs for each in hessians]
    torch.testing.assert_close(*frequencies, rtol=1e-7, atol=1e-2)
    by_func = torch.func.hessian(lambda coords: fast((numbers, coords)).energies.sum())(coords)
    torch.testing.assert_close(by_func.view(1, 9, 9), hessians[0], **EXACT)


def test_func_grad_in_a_crystal():
    plain, fast = models()
    numbers, coords, cell, pbc = crystal()
    gradients = torch.func.grad(lambda x, c: fast((numbers, x), c, pbc).energies.sum(), (0, 1))
    torch.testing.assert_close(gradients(coords, cell), response(plain, *crystal())[1], **EXACT)


def test_vmap_over_a_list_of_pairs():
    numbers, coords, _, _ = molecules()
    computer, elements = front.AEVComputer.like_2x(), indices(numbers)
    pairs, distances, vectors = computer.neighborlist(5.1, elements, coords)

    def rows(vectors):
        neighbors = torchani.neighbors.Neighbors(pairs, distances, vectors)
        return computer.compute_from_neighbors(elements, neighbors)

    scaled = torch.stack([vectors, 1.1 * vectors])
    assert torch.equal(torch.vmap(rows)(scaled), torch.stack(list(map(rows, scaled))))


def test_a_loss_on_forces_gives_the_same_gradients():
    def gradients(model):
        numbers, coords, _, _ = molecules()
        forces = torchani.grad.forces_for_training(model((numbers, coords)).energies, coords)
        return torch.autograd.grad(forces.square().sum(), list(model.parameters()))

    torch.testing.assert_close(*map(gradients, models()), **EXACT)


@pytest.mark.parametrize("repulsion", [True, False])
@pytest.mark.parametrize("stress_kind", ["scaling", "fdotr", "numerical"])
def test_the_ase_calculator(stress_kind, repulsion):
    def results(model):
        atoms = bulk("CN", "zincblende", 3.9)
        atoms.rattle(0.1, seed=1)
        atoms.calc = model.ase(stress_kind=stress_kind)
        return np.r_[atoms.get_potential_energy(), atoms.get_forces().flat, atoms.get_stress()]

    np.testing.assert_allclose(*map(results, models(repulsion=repulsion)), rtol=1e-7, atol=1e-7)


def test_state_dicts_carry_the_parameters_both_ways():
    plain, fast = models()
    other, _ = models(radial_precision=11.0, angular_precision=11.0, radial_start=0.7)
    fast.load_state_dict(other.state_dict(), strict=True)
    plain.load_state_dict(fast.state_dict(), strict=True)
    for model in (plain, fast):
        torch.testing.assert_close(
            response(model, *crystal()), response(other, *crystal()), **EXACT
        )


def test_copies_and_members_are_models_of_their_own(no_sums_of_torchani):
    plain, fast = models(ensemble_size=2)
    expected, of_member = response(plain, *crystal()), response(plain[1], *crystal())
    copies, member = [copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))], fast[1]
    fast.set_enabled("nnp", False)
    no_sums_of_torchani()
    for each in copies:
        assert front.accelerate(each) is each
        torch.testing.assert_close(response(each, *crystal()), expected, **EXACT)
    torch.testing.assert_close(response(member, *crystal()), of_member, **EXACT)


def test_any_module_that_holds_a_computer():
    computer = torchani.AEVComputer.like_2x()
    holder = front.accelerate(torch.nn.ModuleList([computer, computer]).eval())
    assert type(holder[0]) is type(front.accelerate(computer)) is front.AEVComputer
    assert holder[0] is holder[1]
    assert not holder[0].training


def test_what_cannot_be_computed_is_refused():
    class Own(torchani.aev.ANIRadial):
        pass

    computer, (numbers, coords, cell, _) = front.AEVComputer.like_2x(), crystal()
    for message, attempt in {
        "holds no torchani.AEVComputer": lambda: front.accelerate(torch.nn.Linear(1, 1)),
        "not Own and ANIAngular": lambda: front.AEVComputer(Own.like_1x(), "ani1x", 4),
        "not CutoffBiweight": lambda: models(cutoff_fn="biweight"),
        "Are these atomic numbers": lambda: computer(numbers, coords),
        "both a cell": lambda: computer(indices(numbers), coords, cell),
        "must have shapes": lambda: computer(indices(numbers), coords[0]),
        "TorchScript": lambda: torch.jit.script(models()[1]),
    }.items():
        with pytest.raises(fa.InputError, match=message):
            attempt()


@pytest.mark.slow
@pytest.mark.parametrize("inputs", ["molecules", "crystal"])
@pytest.mark.parametrize("repulsion", [True, False])
def test_compile(inputs, repulsion):
    plain, fast = models(repulsion=repulsion)
    numbers, coords, cell, pbc = INPUTS[inputs]()
    torch.compiler.reset()
    compiled = torch.compile(fast, fullgraph=True, backend="aot_eager")
    energies = [model((numbers, coords), cell, pbc).energies for model in (plain, compiled)]
    torch.testing.assert_close(*energies, **EXACT)
    gradients = [torch.autograd.grad(each.sum(), coords) for each in energies]
    torch.testing.assert_close(*gradients, **EXACT)
