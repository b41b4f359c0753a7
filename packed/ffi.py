"""Shares records with C through cffi. Layouts are compared field by field before any is trusted."""

from ._ffi.define import define
from ._ffi.sharing import declare, pointer, wrap

__all__ = ["declare", "define", "pointer", "wrap"]
