"""What is behind `packed.ffi`."""
