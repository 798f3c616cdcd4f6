"""Adapts the shipped model to one camera, from its video alone."""
