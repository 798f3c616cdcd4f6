import pytest

from crowdgaze.times import now_ms
from crowdgaze_collector.store import DEVICE
from harness.fleet import Collector, log_run

HOSTILE = '<img src=x onerror="document.title=1">'


@pytest.fixture
def fleet(tmp_path, crowdgaze):
    with Collector(tmp_path) as collector:
        for name, site in (("pi-1", "High Street"), ("pi-2", HOSTILE)):
            device = collector.enrol(name, extra="timezone: UTC\ntargets: [{name: window}]", site=site)
            for days_ago in (10, 3):
                log_run(device.log, 200, start_ms=now_ms() - days_ago * 86_400_000)
            crowdgaze("upload", device)
        token = collector.add(DEVICE, "pi-3", "pi-4")["pi-3"]
        health = {"camera_problem": HOSTILE, "camera": HOSTILE, "fps": HOSTILE, "throttling": 3}
        collector.post(token, [{"kind": "heartbeat", "device": "pi-3", "backlog": 12345, "health": health}])
        yield collector


@pytest.mark.slow
def test_the_page_lists_devices_and_leads_to_their_comparison(fleet, page):
    page.goto(f"http://127.0.0.1:{fleet.port}/")
    page.fill("[name=token]", fleet.reader)
    page.click("button")
    page.wait_for_selector("tbody")
    rows = page.locator("tbody tr")
    assert rows.count() == 4 and "never seen" in rows.last.inner_text()
    assert "12,345" in rows.filter(has_text="pi-3").inner_text()
    assert rows.filter(has_text=HOSTILE).count() == 2 and page.locator("img").count() == 0
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360

    for name in ("pi-1", "pi-2"):
        page.check(f"[value={name}]")
    with page.expect_navigation():
        page.click("text=week on week")
    text = page.inner_text("body")
    assert "High Street" in text and HOSTILE in text and "Against" in text
