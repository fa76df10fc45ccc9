"""Turning judged replies into scores, rates, rewards and a regression check."""
