"""Reads the direction of a head from its crop."""
