"""The fast forms of `HashMap` and `HashSet`."""
