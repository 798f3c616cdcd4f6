"""Every statement of the ClickHouse store, on the current engine that chdb embeds."""

import io
import json
from datetime import UTC

import pytest

from crowdgaze.attention.periods import PeriodChoice
from crowdgaze.config import load_config
from crowdgaze.reports.output import write_reports
from crowdgaze.service.status import read_status
from crowdgaze.upload.endpoint import Endpoint
from crowdgaze.upload.uploader import Uploader
from crowdgaze_collector import fleet
from crowdgaze_collector.clickhouse import SETTINGS, ClickHouseShard
from crowdgaze_collector.store import DEVICE, Store
from crowdgaze_collector.tables import TokenRow
from crowdgaze_collector.uploads import read_rows
from harness.fleet import Device, log_run, logged

pytestmark = pytest.mark.slow

chdb = pytest.importorskip("chdb.session")
QUOTING = "output_format_json_quote_64bit_integers"


def test_the_store_works_and_syncs_its_inserts(tmp_path, monkeypatch):
    def execute(_, statement, data=b""):
        return session.query(f"{statement}\n{data.decode()}").bytes()

    monkeypatch.setattr(ClickHouseShard, "execute", execute)
    monkeypatch.setattr(
        Endpoint, "post", lambda _, lines: shard.write(read_rows(b"".join([*lines] * 2), "pi-1", 1))
    )
    with chdb.Session(str(tmp_path / "engine")) as session:
        session.query(f"SET {QUOTING} = {SETTINGS[QUOTING]}")
        Store.open(["http://embedded.test"], create=True)
        store = Store.open(["http://embedded.test"])
        (shard,) = store.shards
        assert shard.warning is None
        assert "fsync_after_insert = 1" in str(session.query("SHOW CREATE crowdgaze.pose"))
        session.query("SYSTEM STOP MERGES")

        store.add_tokens(DEVICE, ["pi-1"])
        device = Device(tmp_path, "http://embedded.test", extra="timezone: UTC\ntargets: [{name: window}]")
        log_run(device.log, 6000)
        list(Uploader(load_config(device.config), read_status).drain())
        store.revoke(DEVICE, "pi-1")

        assert shard.select(TokenRow, "count(*), sum(revoked)") == [[1, 1]]
        assert [(d["state"], d["backlog"]) for d in fleet.list_devices(store)] == [("revoked", 0)]
        rows = "".join(fleet.poses_as_csv(store, "pi-1", "2026-05-28T20:35", None)).splitlines()[1:]
        poses = [pose for pose in logged(device.log, UTC) if pose["time"] >= "2026-05-28T20:35"]
        assert rows == [",".join(map(str, (*pose.values(), "pi-1"))) for pose in poses]
        out = io.StringIO()
        write_reports(fleet.build_reports(store, ["pi-1"], PeriodChoice()), "json", out)
        assert json.loads(out.getvalue())["targets"][0]["passers"] == pytest.approx(600, abs=4)
