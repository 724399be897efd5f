"""Geodesics, embeddings, and their arrangement on one map."""
