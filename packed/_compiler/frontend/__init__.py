"""Bytecode to a graph of untyped statements, the same on every version of CPython."""
