"""Sharing records with C: C source, cffi, ctypes and headers."""
