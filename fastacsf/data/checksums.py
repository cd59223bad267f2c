"""The one checksum of arrays, which stored files and resumed jobs both go by."""

import numpy as np
from zlib_ng.zlib_ng import crc32


def checksum(values: np.ndarray, running: int = 0) -> int:
    """CRC-32 of the values' bytes. Text counts as UTF-8 with a zero byte after each string."""
    if values.dtype.kind == "T":
        return crc32("\0".join([*values.ravel().tolist(), ""]).encode(), running)
    return crc32(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data, running)
