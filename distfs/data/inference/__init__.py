"""Inferring headers, column types and the task from cells of text."""
