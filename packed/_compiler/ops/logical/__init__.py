"""The logical types: text, times, decimals, handles, choices and enums, with their codecs."""
