"""Kernel principal components."""

import numpy as np
from numpy.typing import ArrayLike

from ..errors import InputError, checked


def kernel_pca(matrix: ArrayLike, components: int = 2) -> np.ndarray:
    """Each structure's coordinates. The matrix need not be positive definite."""
    from scipy.linalg import eigh

    centred = checked("the kernel matrix", matrix, ndim=2)
    size = len(centred)
    if centred.shape != (size, size) or size <= components or not np.allclose(centred, centred.T):
        raise InputError(
            f"a map needs the symmetric kernel matrix of more than {components} structures"
        )
    centred -= centred.mean(axis=0)
    centred -= centred.mean(axis=1, keepdims=True)
    values, vectors = eigh(centred, subset_by_index=(size - components, size - 1))
    signs = np.sign(vectors[abs(vectors).argmax(axis=0), range(components)])
    return (vectors * signs * np.sqrt(values.clip(0)))[:, ::-1]
