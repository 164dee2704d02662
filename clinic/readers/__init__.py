"""Bytes to `ml.exams` values, one module a format. No Django."""

# Raise it when any file would be read differently. Stored files are then read again in the background.
READER_VERSION = 2
