"""A patient's overview, its sign-off, and the pages that were signed."""
