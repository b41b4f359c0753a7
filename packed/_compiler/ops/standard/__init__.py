"""More of the standard library: mappings, `itertools` and `io`."""
