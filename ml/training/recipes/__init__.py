"""Every offline fit. Each module that `python -m` runs rebuilds shipped norms, limits or weights."""
