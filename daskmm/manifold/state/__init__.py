"""What a map keeps: tables with an undo log, options, and the stored form."""
