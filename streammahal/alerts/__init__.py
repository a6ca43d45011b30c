"""Flags to incidents, and incidents to people."""
