"""Placing other rows on a map: new ones, and those past the sample."""
