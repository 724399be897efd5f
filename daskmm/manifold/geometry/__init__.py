"""Scales, anchors, tangents and dynamic neighborhoods."""
