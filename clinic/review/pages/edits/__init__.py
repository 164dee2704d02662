"""The small forms that change a record. Each is a page of its own, which the overview opens as a dialog."""
