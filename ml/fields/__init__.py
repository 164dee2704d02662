"""Visual fields: grids, norms, indices and progression methods."""
