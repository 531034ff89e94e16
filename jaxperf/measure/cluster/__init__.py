"""Trials on a Dask cluster. Only this package imports Dask, and only `--cluster` imports this package."""
