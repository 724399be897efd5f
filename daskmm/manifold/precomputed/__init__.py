"""``metric="precomputed"``: distances become coordinates, which are mapped like any other rows."""
