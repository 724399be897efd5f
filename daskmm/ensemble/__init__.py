"""IHCE: an ensemble of unlike classifiers that follows a drifting stream."""
