"""Integers, floats, complex numbers, `math` and `random`."""
