"""Distances, duplicates, search indexes and graphs."""
