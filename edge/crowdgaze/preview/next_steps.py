"""The commands that lead from a saved drawing to figures."""

import shlex
from pathlib import Path

from crowdgaze.addresses import is_url
from crowdgaze.config import Config, parse_config
from crowdgaze.config.editing import read_content


def next_steps(config: Config, file: Path, scene: Path | None, *, has_service: bool) -> list[tuple[str, str]]:
    """Each with its purpose. `config` is what `file` says, with the command line's flags."""
    log, with_file, steps = str(config.log.path), ["--config", str(file)], []
    if not has_service:
        source = []
        if config.sources != parse_config(read_content(file), file).sources:
            # An address may hold a password, which stays out of the page and the terminal.
            source = ["--source", *("ADDRESS" if is_url(name) else name for name in config.sources)]
        steps.append(("Log who passes", ["run", *with_file, *source, "--log", log]))
    backdrop = ["--backdrop", str(scene)] if scene else []
    steps.append(("See the figures", ["report", log, *with_file, *backdrop, "-o", "report.html"]))
    return [(purpose, shlex.join(["crowdgaze", *words])) for purpose, words in steps]
