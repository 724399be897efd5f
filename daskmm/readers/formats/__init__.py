"""One reader for each format. Tables give blocks of cells, and the others chunks of rows."""
