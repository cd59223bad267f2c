"""XYZ and extended XYZ. The `scan_` modules are kernels, and the others read their results."""

from .stream import read, read_bytes

__all__ = ["read", "read_bytes"]
