"""The fronts for scikit-learn and the plots."""

import numpy as np
import pytest

import fastacsf as fa
from fastacsf.acsf.terms.curves import curves
from fastacsf.neighbors.geometry import distances_and_angles
from fastacsf.similarity.embedding import kernel_pca

from .. import samples
from ..families import FAMILIES


@pytest.fixture(scope="module")
def features(acsf, qm9):
    return acsf.compute(qm9)


@pytest.mark.slow
def test_transformer_in_a_grid_search(qm9):
    pytest.importorskip("sklearn")
    from sklearn.base import clone
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline

    from fastacsf.sklearn import ACSFTransformer

    transformer = ACSFTransformer("qml", species=list("HCNOF"))
    grid = {"acsftransformer__pool": ["mean", "sum"], "acsftransformer__parameters": [{"nRs2": 8}]}
    for structures in (qm9, qm9.to_ase(), fa.ACSF.qml(list("HCNOF"), nRs2=8).lazy(qm9)):
        search = GridSearchCV(
            make_pipeline(clone(transformer), Ridge()), grid, cv=2, error_score="raise"
        )
        assert search.fit(structures, qm9.sizes).best_params_["acsftransformer__pool"] == "sum"
    fitted = clone(ACSFTransformer(fa.ACSF.ani2x())).fit(qm9)
    assert np.array_equal(fitted.transform(qm9), fitted.acsf_.compute(qm9).pool())
    assert tuple(fitted.get_feature_names_out()) == fitted.acsf_.columns
    apart = ACSFTransformer(fitted.acsf_, by_element=True, sparse=True).fit(qm9)
    expected = fitted.acsf_.compute(qm9).pool(by_element=True)
    assert np.array_equal(apart.transform(fitted.acsf_.lazy(qm9)).toarray(), expected)
    with pytest.raises(fa.InputError, match="not made with this transformer's"):
        apart.transform(fa.ACSF.preset("ani1x", list("HCNOF")).lazy(qm9))
    assert ACSFTransformer().fit(qm9[:1]).acsf_.species == ("H", "C")


def test_precomputed_kernels_in_scikit_learn(features, qm9):
    pytest.importorskip("sklearn")
    from sklearn.decomposition import KernelPCA
    from sklearn.kernel_ridge import KernelRidge

    kernel, energies = fa.SumKernel(match_species=True), qm9.properties["U0"]
    model = KernelRidge(alpha=1e-3, kernel="precomputed").fit(kernel(features[::2]), energies[::2])
    assert model.score(kernel(features[1::2], features[::2]), energies[1::2]) > 0.8
    matrix = fa.AverageKernel()(features)
    expected = KernelPCA(2, kernel="precomputed").fit_transform(matrix)
    np.testing.assert_allclose(abs(kernel_pca(matrix)), abs(expected), atol=1e-8)


def test_histograms_see_the_true_geometry(acsf):
    water = samples.named("H2O")
    distances, angles = distances_and_angles(acsf.engine.walk(water, [0], None), 3.5)
    assert distances == pytest.approx([water.get_distance(0, 1)] * 2)
    assert np.degrees(angles) == pytest.approx([water.get_angle(1, 0, 2)])


@pytest.mark.slow
@pytest.mark.parametrize("family", ["qml", "fchl19", "behler"])
def test_curves_are_the_functions_that_are_computed(family):
    acsf = FAMILIES[family]("float64")
    drawn = curves(acsf.layout, np.array([1.3]), np.array([1.0])).two_body[:, 0]
    computed = acsf.compute(fa.Structures([1, 1], [[0, 0, 0], [1.3, 0, 0]])).values[0]
    assert drawn == pytest.approx(computed[: len(drawn)], abs=1e-12)


def test_a_missing_extra_is_named(python):
    done = python("-c", "import sys; sys.modules['torch'] = None; import fastacsf.torch", status=1)
    assert "install fastacsf with its [torch] extra" in done.stderr


def test_the_transformer_takes_only_the_kind_of_rows_that_it_was_fitted_to(acsf, qm9):
    transformer = pytest.importorskip("fastacsf.sklearn").ACSFTransformer
    for rows in (acsf.compute(qm9[:5], "H"), acsf.compute(qm9[:5]).standardized()):
        with pytest.raises(fa.InputError, match="cannot take rows of all atoms"):
            transformer(acsf).fit(rows).transform(qm9[:5])
    assert len(transformer().fit_transform(iter(qm9[:5].to_ase()))) == 5
