"""The figures and pages of the analyses."""
