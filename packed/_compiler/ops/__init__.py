"""The fast forms of Python's operations, by the types of their operands."""
