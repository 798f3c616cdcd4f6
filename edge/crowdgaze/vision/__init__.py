"""Finds heads in frames and follows them."""
