"""The groups that time compiled code."""
