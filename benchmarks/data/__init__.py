"""The groups that time records and containers, mostly in the interpreter."""
