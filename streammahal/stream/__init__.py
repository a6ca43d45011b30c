"""The one consumer loop, and what it carries from a source to its sinks."""
