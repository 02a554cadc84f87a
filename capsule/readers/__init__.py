"""File formats. Each gives libraries of cells or a table, and knows nothing of plans."""
