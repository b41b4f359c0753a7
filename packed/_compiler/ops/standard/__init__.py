"""More of the standard library: characters, mappings, unpacking and `itertools`."""
