"""What a workflow keeps in its store, and how that stands against its stream."""
