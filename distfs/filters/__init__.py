"""Filters: rankings that are computed from the table alone, without the user's model.

Each method has a generator, `rank_*`, that yields `Compute` requests, and stage functions that workers run.
"""
