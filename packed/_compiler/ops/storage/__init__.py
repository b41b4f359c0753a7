"""Records and containers: where their bytes lie, and how values go in and out."""
