"""The simulated clinic."""
