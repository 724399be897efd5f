"""What all tables share: their layout, the meaning of their cells, the use of their columns."""
