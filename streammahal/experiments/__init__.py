"""Evaluation on labelled and simulated streams."""
