"""Watches what a running program does with its classes."""
