"""Printed reports to exams, one module a layout.

`files` is the way in. `report`, `scans` and `fields` hold what was read and its checks, and need no engine.
"""
