"""Running a workflow: from new rows, through the steps, to commits and results."""
