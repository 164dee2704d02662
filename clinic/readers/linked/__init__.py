"""The linked tables of a research export: their dictionary, and tests as their rows."""
