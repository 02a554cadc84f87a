"""Running tasks on Dask distributed."""
