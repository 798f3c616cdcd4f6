import os

import pytest

from crowdgaze.log.upkeep import DAY_MS, Retention, days_that_fit
from crowdgaze.log.writer import LogWriter
from tests.runtime.support import START_MS, read_poses, read_spans, write_run


@pytest.fixture
def writer(tmp_path):
    with LogWriter(tmp_path / "poses.db") as writer:
        yield writer


def write_days(writer, days, **options):
    """One span of 1,000 poses on each day."""
    for day in days:
        write_run(writer, 20, range(1, 11), start_ms=START_MS + day * DAY_MS, live=True, **options)


def expired(writer):
    return [span.expired for span in read_spans(writer.path)]


def test_the_oldest_go_until_the_file_fits_and_no_id_returns(writer):
    write_days(writer, range(10))
    retention = Retention(writer.reader, uploading=False)
    assert not retention.keep_within(10**6)
    while retention.keep_within(120_000):
        pass
    assert expired(writer) == [True] * 7 + [False] * 3
    writer.close()
    assert writer.path.stat().st_size <= 120_000
    with LogWriter(writer.path) as reopened:
        write_run(reopened, 1)
    poses = read_poses(writer.path)
    assert (poses[0]["seq"], poses[-1]["seq"], poses[-1]["track"]) == (7001, 10_005, 101)


def test_the_age_limit_spares_unsent_poses_and_the_share_counts_them(writer):
    write_days(writer, range(5))
    writer.reader.query("UPDATE upload SET sent_through = 1400")
    retention = Retention(writer.reader, uploading=True)
    while retention.expire_older(DAY_MS, START_MS + 100 * DAY_MS):
        pass
    assert expired(writer) == [True, False, False, False, False]
    while retention.keep_within(1):
        pass
    assert writer.reader.query("SELECT forced_out FROM upload") == [(2600,)]


def test_poses_with_no_true_time_expire_only_once_they_are_surely_old(writer):
    write_days(writer, [-20_000], synced=False)
    write_days(writer, [0, 9])
    write_days(writer, [-20_000], synced=False)
    write_days(writer, [10])
    retention = Retention(writer.reader, uploading=False)
    assert not retention.expire_older(5 * DAY_MS, None)
    assert retention.expire_older(5 * DAY_MS, START_MS + 10 * DAY_MS)
    assert expired(writer) == [True, True, False, False, False]


def test_a_pi_whose_clock_is_never_set_goes_by_the_time_watched_since(writer):
    write_days(writer, [0] * 5, synced=False)
    assert Retention(writer.reader, uploading=False).expire_older(50_000, None)
    assert expired(writer) == [True, True, False, False, False]


@pytest.mark.parametrize("limit", ["age", "age of its poses", "share"])
def test_a_log_that_was_set_aside_comes_under_the_limits(writer, limit):
    write_days(writer, [0, 9])
    aside = writer.path.with_name("poses.damaged-20260529T000000-1.db")
    aside.write_bytes(bytes(10**6))
    os.utime(aside, (0, (START_MS + (-2 if limit == "age" else 9) * DAY_MS) / 1000))
    retention = Retention(writer.reader, uploading=False)
    assert not retention.keep_within(2 * 10**6) and not retention.expire_older(20 * DAY_MS, START_MS)
    assert aside.exists()
    if limit == "share":
        retention.keep_within(10**6)
    else:
        retention.expire_older(DAY_MS, START_MS + (0 if limit == "age" else 9) * DAY_MS)
    assert not aside.exists() and expired(writer) == [limit == "age of its poses", False]


def test_days_that_fit_agrees_with_the_size_of_the_file(writer):
    assert days_that_fit(writer.reader, 10**9) is None
    write_run(writer, 864, range(1, 6), live=True)
    days = days_that_fit(writer.reader, 10**9)
    writer.close()
    assert 0.7 < days / (10**9 / (100 * writer.path.stat().st_size)) <= 1
