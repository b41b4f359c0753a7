"""Turns what was recorded into advice and declarations."""
