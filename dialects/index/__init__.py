"""Integer expressions: their algebra, and how to read them from IR."""
