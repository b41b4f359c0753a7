"""Descriptions of a layout for people to read."""
