"""The training algorithms, one module each, built on TRL's trainers."""
