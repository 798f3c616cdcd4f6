"""Labelled head crops: loading, checking and splitting them."""
