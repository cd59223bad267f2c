"""Choosing functions for a set of structures: a sample, a grid of candidates, and the best."""
