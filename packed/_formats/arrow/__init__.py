"""Arrow arrays and schemas, to and from the column tree."""
