"""Built-in and library functions, written as plain Python that compiles."""
