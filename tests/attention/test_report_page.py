"""The HTML report, in Chromium."""

import pytest
from msgspec.structs import replace

from crowdgaze.attention.periods import Period
from crowdgaze.attention.report import build_report
from crowdgaze.config.site import Target
from crowdgaze.reports.output import write_reports
from tests.attention.crowds import NOON, SIGN, history, person, watched

HOUR, DAY = 3600, 86400
HOSTILE = '</title></svg><img src=x onerror="document.title=1">' + "W" * 100


@pytest.fixture
def show(page, tmp_path):
    def open_reports(*reports):
        with (tmp_path / "report.html").open("w", encoding="utf-8") as out:
            write_reports(reports, "html", out)
        page.goto((tmp_path / "report.html").as_uri())

    return open_reports


def fortnight(site):
    people = [
        person("L" * 10 if n % (4 if n < 168 else 2) == 0 else "." * 10, n, n * HOUR) for n in range(336)
    ]
    held = history(people, [watched(NOON, NOON + 14 * DAY, 10)])
    return build_report(held, site, Period(NOON + 7 * DAY, NOON + 14 * DAY), Period(NOON, NOON + 7 * DAY))


def test_the_charts_show_the_figures_and_what_is_missing(page, show):
    people = [
        person("L" * 10),
        *(person("." * 10, n) for n in (2, 3, 4)),
        person("." * 10, 5, 2 * HOUR, size=9),
    ]
    spans = [watched(NOON, NOON + HOUR, 10), watched(NOON + 2 * HOUR, NOON + 3 * HOUR, 10)]
    show(build_report(history(people, spans), SIGN))
    assert page.inner_text(".target .headline") == "20% looked: 1 of the 5 who passed"
    bars = page.locator(".target .bar")
    assert [bar.get_attribute("class") for bar in bars.all()] == ["bar", "bar missing", "bar flagged"]
    passed, looked = (bars.first.locator(part).bounding_box()["height"] for part in (".passed", ".looked"))
    assert passed == pytest.approx(4 * looked, rel=0.02)
    assert "heads too small" in bars.last.get_attribute("title") and not page.locator(".warning").count()


def test_the_rose_and_the_map_point_the_way_that_heads_do(page, show):
    show(build_report(history([person("." * 10, x=100, y=500)]), replace(SIGN, targets=())))
    rose, petal = (
        page.locator(part).bounding_box() for part in (".rose", ".rose path:has-text('right: 100%')")
    )
    assert petal["x"] >= rose["x"] + rose["width"] / 2 - 1
    head_map, tile = (page.locator(part).bounding_box() for part in (".map", ".map rect"))
    assert (
        tile["x"] < head_map["x"] + head_map["width"] / 4
        and tile["y"] > head_map["y"] + head_map["height"] / 2
    )
    tip_moves = page.eval_on_selector(".map path", "arrow => { const m = arrow.getCTM(); return [m.c, m.d] }")
    assert tip_moves[0] > 0.5 and tip_moves[1] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("width", [340, 1280])
@pytest.mark.parametrize("sites", [1, 2])
@pytest.mark.slow
def test_it_fits_the_screen_and_names_stay_text(page, show, width, sites):
    page.set_viewport_size({"width": width, "height": 800})
    site = replace(SIGN, name=HOSTILE, targets=(Target(HOSTILE, ((0, 0), (1, 0), (1, 1), (0, 1))),))
    show(*[fortnight(site)] * sites)
    page.locator("summary").first.click()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(".target h2").first.inner_text() == HOSTILE
    assert page.locator("img, script").count() == 0
    assert page.locator(".changes .verdict").first.inner_text() == "higher"
    assert page.locator(".sites tr").count() == (3 if sites == 2 else 0)
