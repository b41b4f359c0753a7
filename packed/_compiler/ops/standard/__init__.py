"""More of the standard library: characters, mappings, heaps, unpacking, `itertools` and `io`."""
