"""Fitting each of the three methods."""
