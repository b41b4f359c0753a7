"""From annotations to type information, and what can be asked of it."""
