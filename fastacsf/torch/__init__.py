"""PyTorch: differentiable symmetry functions, and a dataset over stored features."""

from ..errors import require

require("torch", "torch")

from .data import FeatureDataset, collate  # noqa: E402
from .module import SymmetryFunctions  # noqa: E402
from .stress import ForcesAndStress, forces_and_stress  # noqa: E402

__all__ = ["FeatureDataset", "ForcesAndStress", "SymmetryFunctions", "collate", "forces_and_stress"]
