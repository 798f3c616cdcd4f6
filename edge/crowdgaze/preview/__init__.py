"""The set-up page: a live picture on which masks and targets are drawn."""
