"""Containers of records, in their own memory, in mapped files and in shared segments."""
