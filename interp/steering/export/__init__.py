"""Writing a fix as inference engines read it."""
