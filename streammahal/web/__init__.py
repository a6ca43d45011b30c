"""What people look at: the live page, the report, the metrics and the distance patterns."""
