"""Running tasks on Dask clusters."""
