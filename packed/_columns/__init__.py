"""The column tree, through which every conversion passes: reading, checking and filling it."""
