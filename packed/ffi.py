"""Shares records with C. Layouts are compared field by field before any is trusted."""

from packed._c.ctypes_types import ctypes_type
from packed._c.define import define
from packed._c.headers.include import include
from packed._c.pointers import declare, pointer, wrap

__all__ = ["ctypes_type", "declare", "define", "include", "pointer", "wrap"]
