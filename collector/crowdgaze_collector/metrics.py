"""The fleet's health in Prometheus's text format."""

from collections import Counter
from collections.abc import Callable, Iterator

from crowdgaze_collector.devices import STATES, Device

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_GAUGES: dict[str, tuple[str, Callable[[Device], object]]] = {
    "up": ("1 unless it is silent or was never seen", lambda d: d["state"] in ("ok", "problem")),
    "problems": ("How many problems its last heartbeat told of", lambda d: len(d["problems"])),
    "blind": ("1 if its camera can see nothing", lambda d: bool(d["blind"])),
    "last_contact_age_seconds": ("Time since it last uploaded", lambda d: d["seconds_since_contact"]),
    "backlog_poses": ("Poses that wait on it", lambda d: d["backlog"]),
    "rejected_lines": ("Lines that were refused, and that it keeps", lambda d: d["rejected"]),
    "forced_out_poses": ("Unsent poses that its size cap deleted", lambda d: d["forced_out"]),
    "unreadable_poses": ("Unsent poses that it lost to damage", lambda d: d["unreadable"]),
    "frames_per_second": ("Frames that it looks at", lambda d: d["health"].get("fps")),
    "temperature_celsius": ("Its processor's temperature", lambda d: d["health"].get("temperature_c")),
    "disk_free_bytes": ("Room on its log's disk", lambda d: d["health"].get("disk_free_bytes")),
}
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


def lines(devices: list[Device], answers: Counter[int], poses: int) -> Iterator[str]:
    """`answers` and `poses` count this process's uploads."""
    states = Counter(device["state"] for device in devices)
    yield from _family(
        "devices", "gauge", "Devices in each state", [({"state": s}, states[s]) for s in STATES]
    )
    uploads = [({"status": str(status)}, count) for status, count in sorted(answers.items())]
    yield from _family("uploads_total", "counter", "Uploads that were answered", uploads)
    yield from _family(
        "poses_received_total", "counter", "Poses acknowledged, repeats included", [({}, poses)]
    )
    current = [device for device in devices if device["state"] != "revoked"]
    for name, (meaning, value) in _GAUGES.items():
        samples = [({"device": d["device"], "site": d["site"] or d["device"]}, value(d)) for d in current]
        yield from _family(f"device_{name}", "gauge", meaning, samples)


def _family(name: str, kind: str, meaning: str, samples: list) -> Iterator[str]:
    yield f"# HELP crowdgaze_{name} {meaning}.\n# TYPE crowdgaze_{name} {kind}\n"
    for labels, value in samples:
        if isinstance(value, int | float) and abs(value) < 1e300:
            pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels.items())
            yield f"crowdgaze_{name}{f'{{{pairs}}}' if pairs else ''} {value + 0}\n"
