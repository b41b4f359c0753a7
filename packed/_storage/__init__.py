"""Memory that a container does not allocate itself: buffers, mapped files and shared segments."""
