"""Draws the VALID avatars on the CPU: training pictures, the demo clip and scenes with a known answer."""
