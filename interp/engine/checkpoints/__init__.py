"""Finding and reading a checkpoint's files."""
