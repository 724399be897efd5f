"""Workflows: chains of estimators that learn each row of a stream exactly once."""
