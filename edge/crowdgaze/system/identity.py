"""The name under which this machine uploads."""

import hashlib
import socket
from pathlib import Path

_BUILT_IN = "0"  # addr_assign_type of an address that is burnt into the interface


def hardware_id(root: Path = Path("/")) -> str:
    """Comes from the hardware, since all that is on the card is shared by its clones."""
    # Hashed, because a Pi's serial number and a machine id are meant to stay private.
    return hashlib.sha256(b"crowdgaze device " + _fingerprint(root)).hexdigest()[:16]


def _fingerprint(root: Path) -> bytes:
    if serial := _read(root / "sys/firmware/devicetree/base/serial-number").lstrip(b"0"):
        return serial
    addresses = [
        _read(interface / "address")
        for interface in (root / "sys/class/net").glob("*")
        if _is_fixed_hardware(interface)
    ]
    return min(addresses, default=b"") + _read(root / "etc/machine-id") or socket.gethostname().encode()


def _is_fixed_hardware(interface: Path) -> bool:
    hardware = interface / "device"
    return (
        hardware.exists()
        and not any(part.startswith("usb") for part in hardware.resolve().parts)
        and _read(interface / "addr_assign_type").decode() == _BUILT_IN
    )


def _read(path: Path) -> bytes:
    return path.read_bytes().strip(b"\0\n") if path.exists() else b""
