"""Diverse subsets, nearest neighbours and duplicates, none of which builds the full matrix.

The distance is the kernel's own, √(K(A,A) + K(B,B) − 2 K(A,B)). The searches gain their speed by
solving few pairs, which they choose through a short vector for each structure, its *sketch*.
"""

from .duplicates import near_duplicates, unique
from .farthest import farthest_points
from .neighbors import nearest

__all__ = ["farthest_points", "near_duplicates", "nearest", "unique"]
