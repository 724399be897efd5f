"""The IMM-ISOMAP engine: anchors, and a chart for each sub-manifold."""
