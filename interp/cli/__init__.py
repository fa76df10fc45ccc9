"""The command line: argument parsing and printing, nothing else."""

from interp.cli.app import main

__all__ = ["main"]
