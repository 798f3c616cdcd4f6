import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdgaze_collector.admission import admit
from crowdgaze_collector.store import Store
from crowdgaze_collector.uploads import MOST_LINE_BYTES, Refusal, read_rows
from harness.fleet import pose_line

RUN = {"kind": "run", "device": "pi", "run": "r1", "width": 640, "height": 480}
SPAN = {"kind": "span", "device": "pi", "run": "r1", "span": 1, "start": "2026-05-28T20:26:40Z"}
SPAN |= dict.fromkeys(("elapsed_ms", "length_ms", "frames", "first_seq", "poses", "retimed"), 1)
HEARTBEAT = {"kind": "heartbeat", "device": "pi", "timezone": "UTC", "site": "a", "scene": {}, "health": {}}
HEARTBEAT |= {"time": "2026-05-28t20:26:40.123456789z", "scene_since": "2026-05-28 20:26:40+0100"}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["targets", "view", "name"]), inner)
    ),
    max_leaves=5,
)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b"{", "truncated"),
        (b"[]", "object"),
        (b'{"kind":"run","device":"\xff"}', "UTF-8"),
        (b'{"kind":"heartbeat","device":"pi","health":{"a":' + b"[" * 100_000, "nested"),
        (b" " * MOST_LINE_BYTES + b"{}", "bytes"),
        ({"device": "pi"}, "kind"),
        ({"kind": "picture", "device": "pi"}, "kind"),
        (pose_line("pi", time="2026-05-28T20:26:40"), "timezone"),
        (pose_line("pi", time="0001-01-01T00:00:00+05:00"), "year"),
        (pose_line("pi", 2**70), "seq"),
        (pose_line("pi", x=float("nan")), "malformed"),
        (pose_line("pi", run="=cmd()"), "run"),
        (pose_line("pi", run="r1\n"), "run"),
        (pose_line("pi", direction="up"), "direction"),
        (HEARTBEAT | {"timezone": "../../etc/hostname"}, "time zone"),
        (HEARTBEAT | {"scene": {"targets": [{"zone": 3}]}}, "zone"),
        (HEARTBEAT | {"health": {"a": [[[[1]]]]}}, "deep"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_line_is_named_with_its_fault(line, cause):
    text = json.dumps(RUN).encode() + b"\n" + (line if isinstance(line, bytes) else json.dumps(line).encode())
    with pytest.raises(Refusal, match=f"^line 2: .*{cause}"):
        read_rows(text, "pi", 0)


@pytest.fixture(scope="module")
def shard(tmp_path_factory):
    with Store.open([str(tmp_path_factory.mktemp("store") / "store.db")], create=True) as store:
        yield store.shards[0]


@settings(max_examples=300)
@given(line=st.sampled_from([RUN, SPAN, HEARTBEAT, pose_line("pi")]), value=VALUES, data=st.data())
def test_any_line_is_refused_by_number_or_can_be_stored(shard, line, value, data):
    """Uploads share a write, so a row that the store refused would take other devices' rows with it."""
    text = json.dumps(line | {data.draw(st.sampled_from(sorted(line))): value}).encode()
    try:
        admit(shard, read_rows(text, "pi", 0))
    except Refusal as refusal:
        assert str(refusal).startswith("line 1: ")
