import pytest

from harness.chaos import run_chaos
from harness.proxy import FAULTS

pytestmark = pytest.mark.slow


def test_every_pose_arrives_exactly_once(tmp_path, shards):
    result = run_chaos(
        tmp_path, shards, poses=20_000, device_count=2, seconds_between_kills=2, most_seconds=600
    )
    assert (result["missing"], result["repeated"], result["unknown"]) == (0, 0, 0), result
    assert result["arrived"] >= 20_000
    assert result["reused_seqs"] > 0, "the restored logs gave the same seqs to other poses"
    assert set(FAULTS) <= set(result["requests"])
