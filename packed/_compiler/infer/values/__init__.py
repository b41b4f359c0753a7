"""The types of values, and how they are joined."""
