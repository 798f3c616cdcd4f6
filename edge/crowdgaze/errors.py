"""The root of every error that is shown to the user as one line."""


class CrowdgazeError(Exception):
    """A fault in the input or the set-up. The message names the cause and, if there is one, the fix."""
