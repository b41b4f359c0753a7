"""Changing, making, searching and ordering containers."""
