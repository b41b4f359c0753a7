"""Instances of classes that are not packed, and objects of which nothing is known."""
