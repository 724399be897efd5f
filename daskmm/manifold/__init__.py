"""IMM-ISOMAP: array code, the Dask tasks over it, and the estimator."""
