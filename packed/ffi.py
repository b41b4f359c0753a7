"""Shares records with C through cffi. Layouts are compared field by field before any is trusted."""

from packed._ffi.define import define
from packed._ffi.sharing import declare, pointer, wrap

__all__ = ["declare", "define", "pointer", "wrap"]
