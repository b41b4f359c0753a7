"""Every public method, for each kind of field, beside the best of its peers."""
