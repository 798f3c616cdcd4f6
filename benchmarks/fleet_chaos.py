"""A million poses through a faulty proxy, with every process killed at random and the logs once restored.

python -m benchmarks.fleet_chaos [--store sqlite|clickhouse] [--poses N] [--seed N]
"""

import argparse
import json
import tempfile
from pathlib import Path

from harness.chaos import run_chaos
from harness.clickhouse import shards_for


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", choices=("sqlite", "clickhouse"), default="sqlite")
    parser.add_argument("--poses", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, shards_for(args.store, Path(folder)) as shards:
        result = run_chaos(
            Path(folder),
            shards,
            args.poses,
            device_count=10,
            seconds_between_kills=2,
            most_seconds=1800,
            seed=args.seed,
        )
    print(json.dumps(result, indent=1))
    return int(
        result["arrived"] < args.poses or any(result[key] for key in ("missing", "repeated", "unknown"))
    )


if __name__ == "__main__":
    raise SystemExit(main())
