"""Python's meaning for numbers, bools and enums. `arithmetic` and `functions` are the ways in."""
