"""Shares records with C. Layouts are compared field by field before any is trusted."""

from packed._ffi.ctypes_types import ctypes_type
from packed._ffi.define import define
from packed._ffi.include import include
from packed._ffi.sharing import declare, pointer, wrap

__all__ = ["ctypes_type", "declare", "define", "include", "pointer", "wrap"]
