"""Where a network is read and changed."""
