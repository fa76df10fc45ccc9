"""Ablating attention heads, and measuring what that does to wrong and to correct calls."""
