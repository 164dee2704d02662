"""The launcher, status, backup and erasure."""
