"""Centred incremental PCA, and the preparation of text for it."""
