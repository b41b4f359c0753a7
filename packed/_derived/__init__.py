"""Record classes derived from other descriptions of a record, and files loaded without a class."""
