"""The command line. Each command parses its flags, calls the Python API and prints the result."""

from interp.cli.app import main

__all__ = ["main"]
