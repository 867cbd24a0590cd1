"""Compilation, vector instructions and numerical routines that the fast engines share."""
