"""The engine for rough rows: communities and a layout on the graph of nearest neighbors."""
