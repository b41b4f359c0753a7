"""Finds the types in a function's graph, and so builds its IR."""
