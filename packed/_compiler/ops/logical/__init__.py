"""The logical types: text, times, choices and integer enums, with their codecs."""
