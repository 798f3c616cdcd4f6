import pytest

from crowdgaze.system import clock
from crowdgaze.times import now_ms


def test_a_wild_step_forward_does_not_age_the_log(monkeypatch):
    watch = clock.Clock()
    monkeypatch.setattr(clock, "now_ms", lambda: now_ms() + 10**11)
    assert watch.check() and not watch.check()
    assert watch.cautious_now_ms() == pytest.approx(now_ms(), abs=60_000)


@pytest.mark.parametrize(
    ("battery_error", "server_answered", "is_set"),
    [(None, False, False), (None, True, True), (0, False, True), (-(10**9), False, False)],
    ids=["offline", "online", "pi-5", "pi-5-without-battery"],
)
def test_what_vouches_for_a_pi_s_clock(monkeypatch, tmp_path, battery_error, server_answered, is_set):
    battery_time = None if battery_error is None else str(now_ms() // 1000 + battery_error)
    monkeypatch.setattr(clock, "keeps_time_when_off", lambda: False)
    monkeypatch.setattr(clock, "read_text", lambda path: battery_time)
    monkeypatch.setattr(clock, "TIMESYNC", tmp_path)
    if server_answered:
        (tmp_path / "synchronized").touch()
    assert clock.clock_is_set() == is_set
