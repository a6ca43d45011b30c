"""What the commands and `streammahal.detect` share: settings, and a run from its start to its summary."""
