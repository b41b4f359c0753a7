"""Logical types, one in each file. Importing a file here registers its type."""

from packed._schema.logical import choices, decimals, enums, handles, text, times, wide_text
from packed._schema.logical.base import LOGICAL_TYPES

__all__ = ["LOGICAL_TYPES", "choices", "decimals", "enums", "handles", "text", "times", "wide_text"]
