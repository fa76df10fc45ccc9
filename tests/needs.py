"""What some tests need beyond Python packages: a real model, or a program."""

import os

import pytest


def unavailable(reason):
    """Skip, but not in CI, where a skipped test would hide that it no longer runs."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
