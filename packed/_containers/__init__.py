"""Array, Pile, Pool, HashMap and HashSet."""
