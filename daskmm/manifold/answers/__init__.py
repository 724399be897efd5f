"""What a map says in words and rows: names, similar rows, reasons and typical rows."""
