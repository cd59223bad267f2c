"""Sparse Gaussian-process regression on atoms: fitting, predicting and storing."""
