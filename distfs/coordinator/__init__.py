"""Coordination of a search and its workers: the request loop, the score cache and sampling policies."""
