"""Sorting rows into groups, and carrying the groups' ids through an update."""
