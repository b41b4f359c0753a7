"""Memory that is not ours: NumPy's arrays, Python's buffers, and records laid over either."""
