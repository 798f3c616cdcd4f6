"""Sends the log to an HTTP endpoint."""
