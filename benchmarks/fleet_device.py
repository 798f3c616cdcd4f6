"""What uploading costs: a pose's bytes on the wire and in each store, and the service's memory and speed.

python -m benchmarks.fleet_device [--video FILE] [--backlog POSES]
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trustme

import crowdgaze
from crowdgaze.config import load_config
from crowdgaze.service.control import fetch_health
from crowdgaze.service.status import read_status
from crowdgaze.upload import delivery
from crowdgaze.upload.state import upload_status
from crowdgaze.upload.uploader import Uploader
from harness.clickhouse import shards_for
from harness.fleet import Collector, Device, Receiver, log_run
from harness.processes import Process, memory_mib, wait_for

DEMO_CLIP = Path(crowdgaze.__file__).parent / "assets" / "demo.mp4"
CROWDGAZE = [sys.executable, "-m", "crowdgaze"]


def drain(device: Device) -> None:
    list(Uploader(load_config(device.config), read_status).drain())


def measure_bytes(folder: Path, video: Path) -> None:
    log = folder / "video.db"
    subprocess.run([*CROWDGAZE, "run", "--source", video, "--log", log], check=True, capture_output=True)
    poses = upload_status(log)["waiting"]
    for lines in (200, delivery.MOST_LINES):
        delivery.MOST_LINES = lines
        with Receiver() as receiver:
            device = Device(folder / f"batches-of-{lines}", receiver.url, name="0123456789abcdef")
            shutil.copy(log, device.log)
            drain(device)
        sent = sum(request["bytes"] for request in receiver.requests)
        print(f"bytes a pose on the wire, {lines} a batch: {sent / poses:.1f}")
    for store in ("sqlite", "clickhouse"):
        with shards_for(store, folder) as shards, Collector(folder / store, shards) as collector:
            device = collector.enrol("0123456789abcdef")
            shutil.copy(log, device.log)
            drain(device)
            collector.popen.terminate()
            collector.popen.wait()
            sql = "SELECT sum(bytes) FROM system.parts WHERE active"
            size = sum(int(shard.query(sql)) for shard in shards) or Path(collector.places[0]).stat().st_size
        print(f"bytes a pose in {store}: {size / poses:.1f}")


def measure_service(device: Device, backlog: int, seconds: float | None = None) -> float:
    """Runs it for that long, or until the backlog is gone."""
    log_run(device.log, backlog // 25, people=25)
    command = [*CROWDGAZE, "run", "--config", device.config, "--source", f"loop:{DEMO_CLIP}"]
    with Process(command, device.log.with_name("output")) as service:
        wait_for(lambda: fetch_health(device.log))
        started, samples = time.monotonic(), []
        while (
            time.monotonic() - started < seconds if seconds else upload_status(device.log)["waiting"] > 2000
        ):
            assert time.monotonic() - started < 600
            time.sleep(0.5)
            samples.append(fetch_health(device.log) or {})
        took, peak = time.monotonic() - started, memory_mib(service.popen.pid, "VmHWM")
    latency = statistics.median(sample["latency_ms"] for sample in samples if sample["latency_ms"])
    print(
        f"{'uploads off' if seconds else 'draining'} for {took:.0f} s: peak {peak:.1f} MiB, "
        f"{samples[-1]['frames'] / took:.1f} fps, "
        f"{samples[-1]['dropped_frames']} frames dropped, median latency {latency:.0f} ms"
    )
    return took


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--video", type=Path, default=DEMO_CLIP, help="its poses are those whose bytes are counted"
    )
    parser.add_argument("--backlog", type=int, default=300_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        authority = trustme.CA()
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
        authority.cert_pem.write_to_path(folder / "ca.pem")
        with Collector(folder, (), "--certificate", "server.pem") as collector:
            device = collector.enrol("on", collector.url.replace("http", "https"), ca_file="../ca.pem")
            seconds = measure_service(device, args.backlog)
        measure_service(Device(folder / "off", None), args.backlog, seconds)
        measure_bytes(folder, args.video)


if __name__ == "__main__":
    main()
