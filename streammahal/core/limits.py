"""Limits that the readers and the models must agree on."""

MAX_FEATURES = 2048
LARGEST = 1e100
"""Cells beyond this are no measurements: their squares would overflow."""
