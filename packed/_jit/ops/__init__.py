"""What compiled code can do with those types. An operation both types and lowers itself."""
