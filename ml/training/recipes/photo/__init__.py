"""The parts of the `disc_photo` recipe."""
