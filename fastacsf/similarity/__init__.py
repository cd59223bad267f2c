"""Kernels between whole structures, and searches with them. Knows nothing of ACSF."""
