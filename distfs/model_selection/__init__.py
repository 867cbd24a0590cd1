"""Nested assessment of a selection, and comparisons of searches."""
