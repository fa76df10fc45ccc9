"""Judging conversations that were already recorded, and making items from them."""
