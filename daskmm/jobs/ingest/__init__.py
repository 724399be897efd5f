"""From the files of an inbox to the rows of a stream."""
