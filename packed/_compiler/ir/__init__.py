"""Typed SSA on machine values, free of Python's semantics and of the processor."""
