"""The files in released/ were written by release 0.1 (commit d42e552): a store of format 1 as a SQLite file
and as the statements sent to ClickHouse, its poses as CSV, and its device's next upload. Those that end
in -2 are that store as commit 90f71d9 left it, in format 2 and with its totals.
"""

import gzip
import json
from pathlib import Path

import pytest

from harness.fleet import Collector


def released(name):
    return gzip.decompress((Path(__file__).parent / "released" / f"{name}.gz").read_bytes())


@pytest.mark.parametrize("ending", ["", "-2"])
def test_a_released_store_migrates_whole_and_its_device_goes_on(tmp_path, shards, ending):
    def restore(places):
        if not shards:
            return Path(places[0]).write_bytes(released(f"collector{ending}.db"))
        for statement in json.loads(released(f"clickhouse{ending}.json")):
            shards[0].query(statement.replace("`released`", places[0].rpartition("/")[2]))

    def window():
        report = json.loads(collector.get("/api/report?device=pi-1&since=2026-05-28&until=2026-05-30"))
        assert report["site"] == "High Street"
        return [report["targets"][0][key] for key in ("name", "passers", "watched_seconds")]

    with Collector(tmp_path, shards[:1], prepare=restore) as collector:
        collector.reader = "cgr_released"
        assert collector.get("/api/devices/pi-1/poses.csv") == released("poses.csv").decode()
        assert window() == ["window", 5, 16]
        assert collector.post("cgd_released", released("next-upload.jsonl").splitlines())[0] == 204
        assert window() == ["window", 8, 24]
