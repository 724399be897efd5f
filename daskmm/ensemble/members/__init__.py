"""The classifiers that vote: how each kind is trained, and evaluated from plain arrays."""
