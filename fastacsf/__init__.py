"""Fast atom-centred symmetry functions, streamed to HDF5, and kernels between structures."""

from .acsf.descriptor import ACSF
from .acsf.terms.base import Term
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
from .data.features import Features
from .data.gradients import Gradient, Jacobian
from .data.statistics import Statistics
from .data.structures import Structures
from .errors import ConvergenceError, InputError, MissingExtraError, StructureError
from .pipeline.featurize import featurize
from .pipeline.kernel import write_kernel
from .readers.front import iread, read
from .similarity.kernels import AverageKernel, BestMatchKernel, REMatchKernel, SumKernel
from .similarity.search import farthest_points, near_duplicates, nearest
from .store.dataset import Dataset
from .store.dataset import open_dataset as open
from .store.matrix import load_kernel
from .store.upkeep import merge, verify
from .version import __version__

__all__ = [
    "ACSF",
    "AverageKernel",
    "BehlerAngular",
    "BestMatchKernel",
    "CompactAngular",
    "CompactRadial",
    "ConvergenceError",
    "CosineRadial",
    "Dataset",
    "Features",
    "FourierAngular",
    "Gradient",
    "InputError",
    "Jacobian",
    "LogNormalRadial",
    "MissingExtraError",
    "REMatchKernel",
    "Radial",
    "SmithAngular",
    "Statistics",
    "StructureError",
    "Structures",
    "SumKernel",
    "Term",
    "__version__",
    "farthest_points",
    "featurize",
    "iread",
    "load_kernel",
    "merge",
    "near_duplicates",
    "nearest",
    "open",
    "read",
    "verify",
    "write_kernel",
]
