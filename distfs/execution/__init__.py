"""Dividing batches into tasks and running them on an executor. Nothing here imports Dask's scheduler."""
