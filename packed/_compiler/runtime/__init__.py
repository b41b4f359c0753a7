"""What surrounds compiled code: the dispatcher, its watches and the routines in C."""
