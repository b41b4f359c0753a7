"""Finds the types in a function's graph, and so builds its IR. Fast forms use these names."""

from packed._compiler.infer import ty
from packed._compiler.infer.context import Arguments, Context, Keywords
from packed._compiler.infer.table import need, rule
from packed._compiler.infer.ty import Value, boolean, constant, integer

__all__ = ["Arguments", "Context", "Keywords", "Value", "ty"]
__all__ += ["boolean", "constant", "integer", "need", "rule"]
