"""`crowdgaze run` with the given arguments, in this process. Prints what it cost as JSON."""

import json
import os
import re
import sys
import time
from pathlib import Path
from typing import Any

from crowdgaze import cli

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command does, before numpy loads


def main() -> None:
    from crowdgaze.service import analysis, batch

    costs: dict[str, Any] = {"frames": 0}
    run, process = batch.Batch.run, analysis.Analysis.process

    def timed_run(*args: Any, **options: Any) -> bool:
        began = time.process_time()
        whole = run(*args, **options)
        costs["seconds"] = time.process_time() - began
        return whole

    def counted_process(self: analysis.Analysis, *args: Any, **options: Any) -> None:
        costs["frames"] += 1
        costs["stages"] = self._pipeline.stage_seconds
        process(self, *args, **options)

    batch.Batch.run, analysis.Analysis.process = timed_run, counted_process
    if status := cli.main(["run", *sys.argv[1:]]):
        sys.exit(status)
    # ru_maxrss would include what the parent held when it started this process.
    costs["peak_mib"] = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    print(json.dumps(costs))


if __name__ == "__main__":
    main()
