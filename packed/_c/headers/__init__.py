"""Reads a C header with libclang, for `packed.ffi.include`."""
