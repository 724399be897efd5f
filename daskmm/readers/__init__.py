"""Reading the files that people have, and writing tables for them."""
