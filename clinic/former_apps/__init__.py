"""Apps of 0.1.0 whose models now belong to `review`. Its stores and backups name their migrations."""
