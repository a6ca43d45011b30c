"""The live page, the report and the metrics."""
