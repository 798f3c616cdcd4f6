"""Every statement of the ClickHouse store, on the current engine that chdb embeds."""

import io
import json
from datetime import UTC

import pytest

from crowdgaze.attention.periods import PeriodChoice
from crowdgaze.config import load_config
from crowdgaze.reports.output import write_reports
from crowdgaze.service.status import read_status
from crowdgaze.times import parse_time
from crowdgaze.upload.endpoint import Endpoint
from crowdgaze.upload.uploader import Uploader
from crowdgaze_collector.admission import admit
from crowdgaze_collector.clickhouse import ClickHouseShard
from crowdgaze_collector.devices import list_devices
from crowdgaze_collector.erasing import erase
from crowdgaze_collector.sites import SiteRecord, reports_of
from crowdgaze_collector.store import DEVICE, Store
from crowdgaze_collector.tables import PoseRow, TokenRow
from crowdgaze_collector.uploads import read_rows
from harness.fleet import Device, log_run, logged

pytestmark = pytest.mark.slow

chdb = pytest.importorskip("chdb.session")


def test_the_store_works_and_syncs_its_inserts(tmp_path, monkeypatch):
    def execute(shard, statement, data=b""):
        for name, value in shard.settings.items() - {("wait_end_of_query", 1)}:  # which is HTTP's alone
            session.query(f"SET {name} = {value}")
        return session.query(f"{statement}\n{data.decode()}").bytes()

    monkeypatch.setattr(ClickHouseShard, "execute", execute)
    monkeypatch.setattr(
        Endpoint,
        "post",
        lambda _, lines, log: admit(shard, read_rows(b"".join([*lines] * 2), "pi-1", 1)).erased.total(),
    )
    with chdb.Session(str(tmp_path / "engine")) as session:
        Store.open(["http://embedded.test"], create=True)
        store = Store.open(["http://embedded.test"])
        (shard,) = store.shards
        assert shard.make_durable()
        assert "fsync_after_insert = 1" in str(session.query("SHOW CREATE crowdgaze.pose"))
        assert str(session.query("SELECT getSetting('async_insert')")).strip() == "false"
        session.query("SYSTEM STOP MERGES")

        store.add_tokens(DEVICE, ["pi-1"])
        device = Device(tmp_path, "http://embedded.test", extra="timezone: UTC\ntargets: [{name: window}]")
        log_run(device.log, 6000)
        list(Uploader(load_config(device.config), read_status).drain())
        store.revoke(DEVICE, "pi-1")

        assert shard.select(TokenRow, "count(*), sum(revoked)") == [[1, 1]]
        assert [(d["state"], d["backlog"]) for d in list_devices(store)] == [("revoked", 0)]
        record, moment = SiteRecord(shard, "pi-1"), parse_time("2026-05-28T20:35Z")
        rows = "".join(record.history.csv_chunks(moment, None)).splitlines()[1:]
        poses = [pose for pose in logged(device.log, UTC) if pose["time"] >= "2026-05-28T20:35"]
        assert rows == [",".join(map(str, (*pose.values(), "pi-1"))) for pose in poses]
        out = io.StringIO()
        write_reports(reports_of([record], PeriodChoice()), "json", out)
        assert json.loads(out.getvalue())["targets"][0]["passers"] == pytest.approx(600, abs=4)

        session.query("SYSTEM START MERGES")
        assert erase(shard, "pi-1", since=moment) == len(poses)
        assert shard.select(PoseRow, "count(*)") == [[24_000 - len(poses)]]
