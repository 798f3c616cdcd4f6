"""The pose log: one SQLite file."""
