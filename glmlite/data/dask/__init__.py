"""Data that stays in the partitions of a Dask frame."""
