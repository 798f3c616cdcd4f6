"""Measures the bytes that the log writes to a card in a busy day, the file system's own writes included.

sudo python -m benchmarks.card_writes [--seconds 300] [--people 5]

It logs in real time to ext4 on a loop device, first with people in view and then with nobody, and reads the
device's count of sectors written.
"""

import argparse
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from crowdgaze.config import parse_config
from crowdgaze.heads import Heads, Sighting
from crowdgaze.service.storage import Storage
from crowdgaze.system.clock import Clock
from crowdgaze.times import now_ms

FPS, BUSY_HOURS = 10, 12


def bytes_written(card: Path) -> int:
    subprocess.run(["sync", "--file-system", card], check=True)
    device = subprocess.check_output(["findmnt", "-n", "-o", "MAJ:MIN", card], text=True).strip()
    return 512 * int(Path("/sys/dev/block", device, "stat").read_text().split()[6])


def measure(card: Path, seconds: float, people: int) -> None:
    random, frame = np.random.default_rng(0), 0
    with closing(Storage(parse_config(b"log: {path: poses.db}", card / "config.yaml"), Clock())) as storage:
        writer = storage.writer
        assert writer
        writer.begin_run("benchmark", (1152, 648), now_ms(), live=True)

        def watch(frames: int, in_view: int, hurry: bool = False) -> None:
            nonlocal frame
            for _ in range(frames):
                frame += 1
                measured = random.random((6, in_view)) * np.array([[1152], [648], [40], [360], [360], [1]])
                writer.add(
                    Sighting(frame, frame / FPS, Heads(np.arange(in_view) + 1 + frame // 20, *measured))
                )
                storage.poll(commit_now=hurry)
                time.sleep(0.01 if hurry else 1 / FPS)

        watch(1000, people, hurry=True)  # the -wal file grows to its lasting size
        rates = []
        for in_view in (people, 0):
            before, poses = bytes_written(card), writer.written
            watch(round(seconds * FPS), in_view)
            rates.append((bytes_written(card) - before) / seconds * 3600 / 2**20)
            pose_rate = (writer.written - poses) / seconds
            print(f"{in_view} in view: {pose_rate:.0f} poses a second, {rates[-1]:.1f} MiB an hour")
    day = BUSY_HOURS * rates[0] + (24 - BUSY_HOURS) * rates[1]
    print(f"A day with {BUSY_HOURS} busy hours: {day:.0f} MiB. A year of them: {365 * day / 1024:.0f} GiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--people", type=int, default=5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        image, card = Path(folder, "card.img"), Path(folder, "card")
        card.mkdir()
        options = ["-q", "-b", "4096", "-E", "lazy_itable_init=0,lazy_journal_init=0"]
        subprocess.run(["mkfs.ext4", *options, image, "256M"], check=True, capture_output=True)
        subprocess.run(["mount", "-o", "loop,noatime", image, card], check=True)
        try:
            measure(card, args.seconds, args.people)
        finally:
            subprocess.run(["umount", card], check=True)


if __name__ == "__main__":
    main()
