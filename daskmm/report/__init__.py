"""Reports: one HTML page that needs no network."""
