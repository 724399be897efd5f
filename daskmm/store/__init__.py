"""Streams and model checkpoints: immutable Zarr segments under a log of commits.

The format is specified in ``storage/README.md``.
"""
