"""XYZ and extended XYZ. The `scan_` modules are compiled, and the others read their results."""
