"""Record classes: the metaclass, declarations, ordinary classes, and functions on records."""
