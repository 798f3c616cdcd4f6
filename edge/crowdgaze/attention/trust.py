"""The limits past which a figure is not shown."""

# Source pixels. Smaller heads are counted as well as any, but their direction errs for seconds at a time.
SMALLEST_HEAD = 16
# Frames a second. Below this a half-second look may fall on one frame, where it cannot be told from flicker.
SLOWEST_RATE = 2.5
# The share of passers that faults may touch without remark, and from which looks are withheld.
MOST_UNREAD, WITHHELD_FROM = 1 / 3, 1 / 2
# The share of the time that may be lost, or claimed twice, without remark.
MOST_LOST = 0.05


def raised_flags(small: float, unsure: float, slow: float, untilted: float) -> list[str]:
    """Why it cannot be told who looked, from the share of people that each fault touched."""
    shares = {"small_heads": small, "unsure": unsure, "slow": slow, "no_tilt": untilted}
    return [flag for flag, share in shares.items() if share >= WITHHELD_FROM]
