"""DScribe's `ACSF` and kernels, with the same arguments and return shapes. See docs/dscribe.md."""

from .descriptor import ACSF
from .kernels import AverageKernel, REMatchKernel

__all__ = ["ACSF", "AverageKernel", "REMatchKernel"]
