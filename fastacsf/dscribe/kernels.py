"""Stand-ins for `dscribe.kernels.AverageKernel` and `REMatchKernel`."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..errors import require
from ..similarity import kernels
from ..similarity.metrics import METRICS, MetricFunction, parameters_of
from ..similarity.sources import Collection

_ALIASES = {"poly": "polynomial"}


class AverageKernel:
    def __init__(
        self,
        metric: str | MetricFunction,
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, object] | None = None,
        normalize_kernel: bool = True,
    ) -> None:
        self.metric, self.gamma, self.degree, self.coef0 = metric, gamma, degree, coef0
        self.kernel_params, self.normalize_kernel = kernel_params, normalize_kernel

    def _settings(self) -> dict[str, Any]:
        """As in scikit-learn, a metric takes the parameters that it knows and ignores the rest."""
        numbers = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
        if callable(self.metric):
            keywords = self.kernel_params or {}
        elif (name := _ALIASES.get(self.metric, self.metric)) in METRICS:
            known = {each: numbers[each] for each in parameters_of(name)}
            return {"metric": name, "normalize": self.normalize_kernel, **known}
        else:
            keywords = {each: value for each, value in numbers.items() if value is not None}
        pairwise = require("sklearn.metrics.pairwise", "dscribe").pairwise_kernels
        metric = partial(pairwise, metric=self.metric, filter_params=True, **keywords)
        return {"metric": metric, "normalize": self.normalize_kernel}

    def _kernel(self) -> kernels.Kernel:
        return kernels.AverageKernel(**self._settings())

    def create(self, x: Collection, y: Collection | None = None) -> np.ndarray:
        """The kernel matrix of two lists of (atoms, F) arrays, or of one with itself."""
        return self._kernel()(x, y)

    def get_pairwise_matrix(self, X: ArrayLike, Y: ArrayLike | None = None) -> np.ndarray:
        return self._kernel().local_similarities(X, X if Y is None else Y)

    def get_global_similarity(self, localkernel: ArrayLike) -> float:
        return self._kernel().match(localkernel)[0]


class REMatchKernel(AverageKernel):
    def __init__(
        self,
        alpha: float = 0.1,
        threshold: float = 1e-6,
        metric: str | MetricFunction = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        kernel_params: dict[str, object] | None = None,
        normalize_kernel: bool = True,
    ) -> None:
        super().__init__(metric, gamma, degree, coef0, kernel_params, normalize_kernel)
        self.alpha, self.threshold = alpha, threshold

    def _kernel(self) -> kernels.Kernel:
        # DScribe's threshold is on a squared step, so it never promised more than this.
        tolerance = min(max(self.threshold, 1e-20) ** 0.5, 1e-6)
        return kernels.REMatchKernel(self.alpha, tolerance=tolerance, **self._settings())
