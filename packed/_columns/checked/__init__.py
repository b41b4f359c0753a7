"""NumPy arrays of integers and times that raise where NumPy would wrap or cut a value."""
