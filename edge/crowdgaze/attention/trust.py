"""When looks cannot be trusted, and the words that say so."""

# Source pixels. Smaller heads are counted as well as any, but their direction errs for seconds at a time.
SMALLEST_HEAD = 16
# Frames a second. Below this a half-second look may fall on one frame, where it cannot be told from flicker.
SLOWEST_RATE = 2.5

FLAG_WORDS = {
    "small_heads": "heads too small",
    "unsure": "directions unsure",
    "slow": "camera too slow",
}
FLAG_ADVICE = {
    "small_heads": (
        f"heads were too small to tell who looked (under {SMALLEST_HEAD} pixels)",
        "Passers are still counted. Move the camera closer, raise its resolution or narrow the zone.",
    ),
    "unsure": (
        "directions were too unsure to tell who looked",
        "Check the light and the focus, or adapt the model to this site.",
    ),
    "slow": (
        f"the camera ran too slowly to catch short looks (under {SLOWEST_RATE:g} frames a second)",
        "`crowdgaze doctor` measures the device's speed.",
    ),
}


def raised_flags(small: float, doubt: float, slow: float) -> list[str]:
    """From the share of the time that each fault touched."""
    faults = {"small_heads": small > 1 / 3, "unsure": doubt > 0.14, "slow": slow > 1 / 5}
    return [flag for flag, raised in faults.items() if raised]
