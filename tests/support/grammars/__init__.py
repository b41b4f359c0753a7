"""The sorts of whole programs that `whole_programs.py` writes and checks."""
