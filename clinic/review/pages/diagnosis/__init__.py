"""The diagnostic models' page."""
