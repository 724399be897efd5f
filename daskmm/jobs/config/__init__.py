"""What a workflow is: its file, its steps and its schedule, checked before any work."""
