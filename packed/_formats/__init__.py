"""NumPy, pandas and Arrow; files; pickles. Most of it is imported on first use."""
