"""The search for a steering intervention that runs under hooks, where weights cannot hold one."""
