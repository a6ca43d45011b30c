"""Bytes and files to column batches; bad records are set aside."""
