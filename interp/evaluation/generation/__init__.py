"""Getting replies from a local model or from a server."""
