"""NumPy, Arrow and pandas. Only `methods` and `pep3118` load with the package."""
