"""The recipes behind every shipped weight and clip."""
