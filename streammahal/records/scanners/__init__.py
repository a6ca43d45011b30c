"""Compiled readers of plain records, several times faster on one core than polars'.

A scanner stops at the first record that is not plain, and leaves it to `Inference.read`. That Python path
defines the result: a scanner may decline a record, but never differ.
"""
