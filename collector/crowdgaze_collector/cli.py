"""The `crowdgaze-collector` command."""

import sys
from collections.abc import Sequence

from crowdgaze.errors import CrowdgazeError
from crowdgaze.system.console import run_program


def main(argv: Sequence[str] | None = None) -> int:
    return run_program("crowdgaze-collector", lambda: _dispatch(sys.argv[1:] if argv is None else argv))


def _dispatch(argv: Sequence[str]) -> int:
    try:
        from crowdgaze_collector.commands import dispatch
    except ModuleNotFoundError as error:
        raise CrowdgazeError(
            f"{error.name} is missing: in the clone, run pip install '.[collector]'"
        ) from None
    return dispatch(argv)
