"""Moments of data that comes in parts: chunks, or Dask's blocks."""
