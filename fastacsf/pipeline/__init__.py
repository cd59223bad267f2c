"""Whole jobs: read, compute and write at once, in resumable parts, on one node or many."""
