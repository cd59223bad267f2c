"""A scikit-learn transformer from structures to one pooled vector each."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .acsf.descriptor import ACSF
from .acsf.presets import Species
from .data.catalog import meaning_of
from .data.pooling import Pooling
from .data.rows import Rows, choose_pooling, known_numbers
from .data.structures import StructuresLike, as_structures
from .errors import InputError, require
from .store.dataset import Dataset

_base = require("sklearn.base", "sklearn")
_validation = require("sklearn.utils.validation", "sklearn")


def _form_of(X: StructuresLike | Rows) -> str:
    """What a pooled vector's meaning depends on, besides the descriptor."""
    if not isinstance(X, Rows):
        return "rows of all atoms"
    is_chosen = X.catalog.chosen_centers is not None or (isinstance(X, Dataset) and X.center_rule)
    scaled = "standardised " if X.catalog.is_standardized else ""
    return f"{scaled}rows of {'chosen centres' if is_chosen else 'all atoms'}"


class ACSFTransformer(_base.TransformerMixin, _base.BaseEstimator):  # type: ignore[name-defined]
    """Takes `Structures`, a list of `ase.Atoms`, or any collection of rows of this descriptor.

    Parameters
    ----------
    acsf
        A descriptor, or the name of a preset.
    species, parameters
        A preset's species and keywords. Without `species`, it gets those that `fit` sees.
    pool, by_element, sparse
        As in `Features.pool`.
    """

    def __init__(
        self,
        acsf: ACSF | str = "smith",
        species: Species | None = None,
        parameters: dict[str, Any] | None = None,
        pool: str = "mean",
        threads: int | None = None,
        by_element: bool | None = None,
        sparse: bool = False,
    ) -> None:
        self.acsf, self.species, self.parameters = acsf, species, parameters
        self.pool, self.threads, self.by_element, self.sparse = pool, threads, by_element, sparse

    def _descriptor(self, X: StructuresLike | Rows) -> ACSF:
        if isinstance(self.acsf, ACSF):
            if self.species is not None or self.parameters:
                raise InputError("species and parameters are a preset's, but acsf is a descriptor")
            return self.acsf
        species = self.species
        if species is None and ACSF.needs_species(self.acsf):
            numbers = X.numbers if isinstance(X, Rows) else as_structures(X).numbers
            species = np.unique(known_numbers(numbers))
        return ACSF.preset(self.acsf, species, **self.parameters or {})

    def fit(self, X: StructuresLike | Rows, y: ArrayLike | None = None) -> ACSFTransformer:
        acsf = self._descriptor(X)
        self.pooling_: Pooling = choose_pooling(self.pool, self.by_element, acsf)
        self.acsf_, self._form = acsf, _form_of(X)
        return self

    def fit_transform(self, X: StructuresLike | Rows, y: ArrayLike | None = None) -> Any:
        X = X if isinstance(X, Rows) else as_structures(X)  # a stream can be read only once
        return self.fit(X).transform(X)

    def transform(self, X: StructuresLike | Rows) -> Any:
        """An array with a row for each structure, or with `sparse` a `csr_array`."""
        _validation.check_is_fitted(self)
        rows = X if isinstance(X, Rows) else self.acsf_.lazy(X, threads=self.threads)
        if meaning_of(rows.acsf, None) != meaning_of(self.acsf_, None):
            raise InputError(f"these rows were not made with this transformer's {self.acsf_!r}")
        if _form_of(X) != self._form:
            raise InputError(f"it was fitted to {self._form}, so it cannot take {_form_of(X)}")
        by_element = bool(self.pooling_.species)
        return rows.pool(self.pool, self.threads, by_element=by_element, sparse=self.sparse)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        _validation.check_is_fitted(self)
        names = self.acsf_.columns
        return np.array(self.pooling_.column_names(names), object)
