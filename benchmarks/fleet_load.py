"""Simulated devices upload to one collector over HTTPS, each on a new connection every 10 s, as real ones do.

python -m benchmarks.fleet_load [--store sqlite|clickhouse] [--devices N] [--rate POSES_A_SEC] [--seconds N]
"""

import argparse
import asyncio
import gzip
import json
import ssl
import statistics
import tempfile
import time
from collections import Counter
from datetime import UTC
from pathlib import Path

import aiohttp
import trustme

from crowdgaze.config import SYSTEM_LOG, parse_config
from crowdgaze.config.upload import UploadSettings
from crowdgaze.log.reader import LogReader
from crowdgaze.protocol import LOG_HEADER, LogName, signed
from crowdgaze.service.status import read_status
from crowdgaze.upload.outbox import HEARTBEAT_SECONDS, Heartbeat, waiting_lines
from crowdgaze.upload.state import Cursor
from crowdgaze_collector.store import DEVICE, Store
from crowdgaze_collector.tables import PoseRow
from harness.clickhouse import PASSWORD, shards_for
from harness.fleet import Collector, log_run
from harness.processes import cpu_seconds, memory_mib

INTERVAL = UploadSettings().interval
MEMORY_SAMPLES = 6


class Load:
    """Every batch is one that the real uploader made, with its device, run and seqs filled in anew."""

    def __init__(self, folder: Path, poses: int) -> None:
        log = folder / "poses.db"
        run = log_run(log, poses, people=1)
        with LogReader(log) as reader:
            lines = [json.loads(line.text) for line in waiting_lines(reader, Cursor(), UTC)]
        for line in lines:
            line |= {"seq": "SEQ"} if "seq" in line else {}
        texts = (signed(json.dumps(line, separators=(",", ":")).encode(), "NAME") for line in lines)
        self._template = b"".join(texts).replace(b'"SEQ"', b"%d").replace(run.id.encode(), b"NAME")
        heartbeat = Heartbeat(parse_config(b"targets: [{name: window}]").overridden(log=log), read_status)
        self._heartbeat = signed(heartbeat.line({"rejected": 0, "forced_out": 0, "unreadable": 0}, 0), "NAME")
        self.poses = poses
        self.statuses: Counter[int] = Counter()
        self.latencies: list[float] = []

    def body(self, device: str, number: int) -> bytes:
        text = self._template % tuple(range(number * self.poses, (number + 1) * self.poses))
        text += self._heartbeat * (number % (HEARTBEAT_SECONDS / INTERVAL) == 0)
        return gzip.compress(text.replace(b"NAME", device.encode()), compresslevel=1)

    async def run(self, url: str, tls: ssl.SSLContext, tokens: dict[str, str], seconds: int) -> None:
        async def device(name: str, first_at: float) -> None:
            headers = {"Authorization": f"Bearer {tokens[name]}", "Content-Encoding": "gzip"}
            headers[LOG_HEADER] = LogName.of(SYSTEM_LOG, name).as_header()
            for number in range(int(seconds / INTERVAL)):
                due = first_at + number * INTERVAL
                await asyncio.sleep(due - time.monotonic())
                async with session.post(url, data=self.body(name, number), headers=headers) as response:
                    self.statuses[response.status] += 1
                self.latencies.append(time.monotonic() - due)

        start = time.monotonic()
        connector = aiohttp.TCPConnector(limit=0, force_close=True, ssl=tls)
        async with asyncio.timeout(seconds * 2 + 60), aiohttp.ClientSession(connector=connector) as session:
            await asyncio.gather(
                *(device(name, start + INTERVAL * n / len(tokens)) for n, name in enumerate(tokens))
            )


async def watch_memory(pid: int, seconds: int) -> list[int]:
    return [
        await asyncio.sleep(seconds / MEMORY_SAMPLES) or round(memory_mib(pid)) for _ in range(MEMORY_SAMPLES)
    ]


def measure(folder: Path, args: argparse.Namespace) -> dict[str, object]:
    load = Load(folder, round(args.rate * INTERVAL / args.devices))
    authority, tls = trustme.CA(), ssl.create_default_context()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    authority.configure_trust(tls)
    with (
        shards_for(args.store, folder) as shards,
        Collector(folder, shards, "--certificate", "server.pem") as collector,
    ):
        tokens = collector.add(DEVICE, *(f"{number:016x}" for number in range(args.devices)))
        pids = [process.popen.pid for process in (collector, *shards)]

        async def both() -> list[int]:
            memory = asyncio.create_task(watch_memory(pids[0], args.seconds))
            await load.run(collector.url.replace("http", "https"), tls, tokens, args.seconds)
            return await memory

        started, cpu_before = time.monotonic(), [cpu_seconds(pid) for pid in pids]
        memory = asyncio.run(both())
        seconds = time.monotonic() - started
        cores = [(cpu_seconds(pid) - before) / seconds for pid, before in zip(pids, cpu_before, strict=True)]
        with Store.open(collector.places, PASSWORD) as store:
            stored = sum(shard.select(PoseRow, "count(*)")[0][0] for shard in store.shards)
    assert stored == load.statuses[204] * load.poses, "what is stored is not what was acknowledged"
    percentiles = statistics.quantiles(load.latencies, n=100)
    return {
        "poses stored": stored,
        "poses a second": round(stored / seconds),
        "answers": dict(load.statuses),
        "ms to acknowledge, median and 99%": [round(percentiles[n] * 1000) for n in (49, 98)],
        "collector's MiB over time": memory,
        "cores used by the collector, then each shard": [round(share, 2) for share in cores],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", choices=("sqlite", "clickhouse"), default="sqlite")
    parser.add_argument("--devices", type=int, default=1000)
    parser.add_argument("--rate", type=int, default=21_000)
    parser.add_argument("--seconds", type=int, default=120)
    with tempfile.TemporaryDirectory() as folder:
        for name, value in measure(Path(folder), parser.parse_args()).items():
            print(f"{name}: {value}")


if __name__ == "__main__":
    main()
