"""Fast atom-centred symmetry functions, streamed to HDF5, and kernels between structures."""

from .acsf.descriptor import ACSF
from .acsf.terms.base import Term
from .acsf.terms.chebyshev import ChebyshevAngular, ChebyshevRadial
from .acsf.terms.families import (
    BehlerAngular,
    CompactAngular,
    CompactRadial,
    CosineRadial,
    FourierAngular,
    LogNormalRadial,
    Radial,
    SmithAngular,
)
from .data.features import Features, SparseFeatures
from .data.gradients import Gradient, Jacobian
from .data.novelty import Novelty, check
from .data.rows import Rows
from .data.statistics import Statistics
from .data.structures import Structures
from .data.views import LazyFeatures
from .errors import ConvergenceError, InputError, MissingExtraError, StructureError
from .models.fitting import fit, learning_curve
from .models.model import Model, Prediction, load_model
from .pipeline.featurize import featurize
from .pipeline.kernel import write_kernel
from .pipeline.n2p2 import export_n2p2
from .pipeline.search import search_in_parts
from .readers.front import iread, read
from .similarity.kernels import AverageKernel, BestMatchKernel, REMatchKernel, SumKernel
from .similarity.search import farthest_points, near_duplicates, nearest, unique
from .similarity.sources import Environments
from .store.dataset import Dataset
from .store.dataset import open_dataset as open
from .store.matrix import load_kernel
from .store.upkeep import merge, verify
from .version import __version__
from .writers.front import write

__all__ = [
    "ACSF",
    "AverageKernel",
    "BehlerAngular",
    "BestMatchKernel",
    "ChebyshevAngular",
    "ChebyshevRadial",
    "CompactAngular",
    "CompactRadial",
    "ConvergenceError",
    "CosineRadial",
    "Dataset",
    "Environments",
    "Features",
    "FourierAngular",
    "Gradient",
    "InputError",
    "Jacobian",
    "LazyFeatures",
    "LogNormalRadial",
    "MissingExtraError",
    "Model",
    "Novelty",
    "Prediction",
    "REMatchKernel",
    "Radial",
    "Rows",
    "SmithAngular",
    "SparseFeatures",
    "Statistics",
    "StructureError",
    "Structures",
    "SumKernel",
    "Term",
    "__version__",
    "check",
    "export_n2p2",
    "farthest_points",
    "featurize",
    "fit",
    "iread",
    "learning_curve",
    "load_kernel",
    "load_model",
    "merge",
    "near_duplicates",
    "nearest",
    "open",
    "read",
    "search_in_parts",
    "unique",
    "verify",
    "write",
    "write_kernel",
]
