"""Changes to Numba's IR, by which the user's statements come to call the operations."""
