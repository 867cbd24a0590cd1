"""Conversion between a run's values and JSON nodes, with bulk data in binary segments.

A node is a JSON scalar, a list of nodes, or an object whose "type" is one of a fixed set of tags. A value
that no tag represents exactly is pickled, and its node contains an index into the list of pickled objects.
"""
