"""A scikit-learn transformer from structures to one pooled vector each."""

from typing import Any

import numpy as np

from .acsf.descriptor import ACSF
from .data.features import POOLS
from .data.structures import as_structures
from .errors import check_choice, require
from .pipeline.recipe import pooled

_base = require("sklearn.base", "sklearn")
_validation = require("sklearn.utils.validation", "sklearn")


class ACSFTransformer(_base.TransformerMixin, _base.BaseEstimator):  # type: ignore[name-defined]
    """Takes `Structures` or a list of `ase.Atoms`.

    `acsf` is a descriptor, or the name of a preset, which is built with `species` and the keywords
    in `parameters`. Without `species`, a preset gets those that `fit` sees.
    """

    def __init__(
        self,
        acsf: ACSF | str = "smith",
        species: Any = None,
        parameters: dict[str, Any] | None = None,
        pool: str = "mean",
        threads: int | None = None,
    ) -> None:
        self.acsf, self.species, self.parameters = acsf, species, parameters
        self.pool, self.threads = pool, threads

    def fit(self, X: Any, y: Any = None) -> "ACSFTransformer":
        check_choice("pool", self.pool, POOLS)
        if isinstance(self.acsf, ACSF):
            self.acsf_ = self.acsf
            return self
        species = self.species
        if species is None and ACSF.needs_species(self.acsf):
            species = np.unique(as_structures(X).numbers)
        self.acsf_ = ACSF.preset(self.acsf, species, **self.parameters or {})
        return self

    def transform(self, X: Any) -> np.ndarray:
        _validation.check_is_fitted(self)
        return pooled(self.acsf_, as_structures(X), self.pool, self.threads)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        _validation.check_is_fitted(self)
        return np.array(self.acsf_.columns, object)
