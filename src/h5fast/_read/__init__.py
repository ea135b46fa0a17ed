"""Reading datasets, given as nodes: one, or a batch."""
