"""The Numba types: where a value is, what it is seen as, and how long it lasts."""
