"""The OCT overview report."""
