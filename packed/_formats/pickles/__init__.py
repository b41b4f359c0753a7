"""pickle, copy and deepcopy."""
