from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdgaze import config as config_module
from crowdgaze.config import load_config, parse_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.times import format_time, now_ms, parse_time

FULL = """source: clips/a.mp4
model: model
timezone: Europe/London
log: {path: poses.db, disk_share: 0.1, max_age_days: 030}
masks: [[[0, 0], [0.2, 0], [0.2, 0.3]]]
"""


@pytest.mark.parametrize(
    "content",
    [FULL.encode(), FULL.replace("\n", "\r\n\r\n").encode("utf-8-sig"), FULL.encode("utf-16")],
    ids=["plain", "windows", "utf-16"],
)
def test_paths_start_from_the_config_folder(content):
    config = parse_config(content, Path("/site/crowdgaze.yaml"))
    assert config.sources == ("/site/clips/a.mp4",)
    assert (config.model, config.log.path) == (Path("/site/model"), Path("/site/poses.db"))
    assert (config.log.disk_share, config.log.max_age_days) == (0.1, 30)
    assert config.timezone == ZoneInfo("Europe/London")
    assert config.masks == (((0, 0), (0.2, 0), (0.2, 0.3)),)


def test_defaults_send_nothing_and_keep_poses_for_ever():
    config = parse_config(b"log:\nmasks:\n")
    assert (config.upload.url, config.log.max_age_days, config.log.path) == (None, None, Path("poses.db"))


@pytest.mark.parametrize("source", ["0", "picamera", "rtsp://camera/live", "/dev/video2"])
def test_cameras_are_not_paths(source):
    assert parse_config(f"source: {source}".encode(), Path("/site/a.yaml")).sources == (source,)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("sorce: 0", "sorce is not a known key: did you mean 'source'"),
        ("Source: 0", "did you mean 'source'"),
        ("log: {pth: a}", "log.pth is not a known key: did you mean 'path'"),
        ("log: a.db", "log must be a set of"),
        ("log: {disk_share: 25}", "log.disk_share must be from"),
        ("fps: .nan", "fps must be a number"),
        ("timezone: Europe/Londn", "did you mean 'europe/london'"),
        ("timezone: ../../etc/passwd", "timezone cannot be"),
        ("masks: [[[0, 0], [640, 0], [0, 480]]]", "fractions of the frame"),
        ("masks: [[0, 0], [1, 0], [0, 1]]", "list of \\[x, y\\] points"),
        ("masks: [[[0, 0], [1, 0]]]", "at least 3 points"),
        ("fps: 1\nfps: 2", "line 2: 'fps' is given twice"),
        ("log:\n\tpath: a", "spaces, not tabs"),
        ("targets: [{nam: a}]", "did you mean 'name'"),
        ("upload: {uri: a}", "did you mean 'url'"),
        ("camera: {fsp: 3}", "did you mean 'fps'"),
        ("model: 2026-13-45", "impossible date"),
        ("masks: " + "[" * 5000, "nested too deeply"),
        ("#" * 300_000, "too large"),
        (
            "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)),
            "key",
        ),
    ],
    ids=lambda text: text[:24],
)
def test_a_wrong_config_gets_one_line(content, message):
    with pytest.raises(CrowdgazeError, match=message) as raised:
        parse_config(content.encode(), Path("site.yaml"))
    assert str(raised.value).startswith("site.yaml") and "\n" not in str(raised.value)


def test_a_syntax_error_does_not_quote_a_password():
    with pytest.raises(CrowdgazeError) as raised:
        parse_config(b'source: "rtsp://me:hunter2@camera/live\n')
    assert "hunter2" not in str(raised.value)


KEYS = ("source", "fps", "model", "timezone", "log", "masks", "camera", "view", "targets", "upload")
VALUES = st.sampled_from(
    ["1", "-1", "x", "[]", "{}", "[[1]]", "true", "~x", "''", "1e999", "[{a: 1}]", "!!int x"]
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=2), st.binary(max_size=3))
def test_any_config_is_read_or_refused(values, tail):
    content = "".join(f"{key}: {value}\n" for key, value in values.items()).encode() + tail
    try:
        assert parse_config(content).log.disk_share == 0.25
    except CrowdgazeError as error:
        assert "\n" not in str(error)


def test_the_installed_config_is_the_default(tmp_path, monkeypatch):
    config_module.SYSTEM_CONFIG.parent.mkdir()
    config_module.SYSTEM_CONFIG.write_text("fps: 3")
    assert (load_config().fps, load_config().log.path) == (3, config_module.SYSTEM_LOG)
    assert load_config(system=False).fps is None
    (tmp_path / "mine.yaml").write_text("fps: 4")
    monkeypatch.setenv("CROWDGAZE_CONFIG", "mine.yaml")
    assert load_config().fps == 4


@pytest.mark.parametrize(
    ("text", "seconds"), [("2h", 7200), ("90 s", 90), ("1.5 Days ago", 129600), ("15min", 900)]
)
def test_ages(text, seconds):
    before, parsed, after = now_ms(), parse_time(text), now_ms()
    assert before - 1 <= parsed + 1000 * seconds <= after + 1


def test_a_time_with_no_offset_is_in_the_site_zone():
    noon = datetime(2026, 7, 1, 11, tzinfo=UTC).timestamp() * 1000
    assert parse_time("2026-07-01 12:00", ZoneInfo("Europe/London")) == noon
    assert parse_time("2026-07-01t11:00z", ZoneInfo("Asia/Tokyo")) == noon


@pytest.mark.parametrize("text", ["", "01/02/2026", "2 months", "2026-02-30", "9" * 30 + "d", "14:30"])
def test_an_unclear_time_is_refused(text):
    with pytest.raises(CrowdgazeError, match="is not a time"):
        parse_time(text)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 4 * 10**12), st.sampled_from(["UTC", "America/St_Johns", "Europe/London"]))
def test_a_printed_time_reads_back(ms, zone):
    assert parse_time(format_time(ms, ZoneInfo(zone))) == ms
