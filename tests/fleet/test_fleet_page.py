"""An operator's first day, in Chromium."""

import csv
import shlex
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from harness.fleet import Collector, log_run
from harness.processes import wait_for

HOSTILE = '<img src=x onerror="document.title=1">'


@pytest.mark.slow
@pytest.mark.parametrize("width", [1280, 360])
def test_from_an_empty_collector_to_downloaded_figures(tmp_path, page, admin, crowdgaze, width):
    def click(words, role="button"):
        with page.expect_navigation():
            page.get_by_role(role, name=words).first.click()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator("img").count() == 0
        return page.inner_text("body")

    def choose(**days):
        for key, ago in days.items():
            page.fill(f"[name={key.strip('_')}]", "" if ago is None else str(today - timedelta(ago)))

    today = datetime.now(UTC).date()
    noon = datetime(today.year, today.month, today.day, 12, tzinfo=UTC)
    page.set_viewport_size({"width": width, "height": 800})
    with Collector(tmp_path) as collector:
        page.goto(f"http://127.0.0.1:{collector.port}/")
        page.fill("[name=token]", "wrong")
        assert "mistyped" in click("Sign in")
        page.fill("[name=token]", collector.reader)
        assert "crowdgaze-collector invite" in click("Sign in")

        for name, site in (("north", "High Street"), ("south", HOSTILE)):
            camera = SimpleNamespace(config=tmp_path / f"{name}.yaml")
            camera.config.write_text(
                f"log: {{path: {name}.db}}\ntimezone: UTC\ntargets: [{{name: window}}]\n"
            )
            crowdgaze("enrol", camera, shlex.split(admin("invite", site, *collector.store_options)[1])[-1])
            for ago in (17, 16, 10, 9):
                log_run(
                    tmp_path / f"{name}.db", 400, start_ms=int((noon - timedelta(ago)).timestamp() * 1000)
                )
            assert crowdgaze("upload", camera)[0] == 0
        last = next(d for d in collector.devices() if d["site"] == HOSTILE)["device"]
        scene = {"targets": [{"name": "window"}]}
        heartbeat = {"kind": "heartbeat", "device": last, "site": HOSTILE, "scene": scene, "period": 0.01}
        collector.post((tmp_path / "south.yaml.upload-token").read_text().strip(), [heartbeat])
        wait_for(lambda: collector.device(last)["state"] == "silent")
        assert "2 devices" in click("Fleet", "link")
        assert all(words in page.inner_text("tbody tr") for words in (HOSTILE, "silent", "not received yet"))

        assert "at least one site" in click("Full reports")
        click("Back to the fleet", "link")
        choose(from_=21, to=8, split=14)
        text = click("Rank sites")
        assert text.count("Against") == 2 and HOSTILE in text and "silent now" in text
        assert "Against" in click("High Street", "link")
        for words, ending, rows in (
            ("by day", "by-day", 14),
            ("poses", "poses", 6400),
            ("by look", "looks", 80),
        ):
            with page.expect_download() as download:
                page.get_by_role("link", name=words).click()
            name = f"High-Street_{today - timedelta(21)}_{today - timedelta(8)}_{ending}.csv"
            assert download.value.suggested_filename == name
            with open(download.value.path(), newline="") as file:
                assert len(list(csv.DictReader(file))) == pytest.approx(rows, rel=0.1)

        assert "has nothing for these dates" in click("Today")
        assert "looked" in click(f"from {(today - timedelta(17)).day} ", "link")
        text = click("Ranking", "link")
        assert "High Street" in text and "nothing earlier to compare with" in text
        click("Week on week")
        click("Fleet", "link")
        assert page.input_value("[name=split]") == str(today - timedelta(7))
        assert "Sign in" in click("Sign out")
        page.go_back()
        assert "Sign in" in page.inner_text("body")
