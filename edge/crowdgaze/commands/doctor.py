"""`crowdgaze doctor`: checks a set-up, and gives the fix for each problem."""

import argparse
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from crowdgaze.commands import add_config_argument
from crowdgaze.config import SYSTEM_CONFIG, load_config
from crowdgaze.direction.model import DirectionModel
from crowdgaze.doctor import Finding, camera, fault, machine, ok, service
from crowdgaze.errors import CrowdgazeError

CHECKS = (
    ("service", service.check_service),
    ("permissions", service.check_permissions),
    ("log", service.check_log),
    ("upload", service.check_upload),
    ("disk", machine.check_disk),
    ("clock", machine.check_clock),
    ("power", machine.check_power),
    ("kernel", machine.check_safety_nets),
    ("swap", machine.check_swap),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    parser.add_argument("--source", metavar="S", help="check this camera or video, not the config's")
    parser.add_argument("--model", type=Path, metavar="DIR", help="check this model, not the config's")
    parser.add_argument("--seconds", type=float, default=8, help="how long to watch for heads (default: 8)")


def run(args: argparse.Namespace) -> int:
    if not 0 < args.seconds <= 600:
        raise CrowdgazeError(f"--seconds must be above 0 and at most 600, not {args.seconds:g}")
    logging.disable(logging.WARNING)  # the findings say it
    levels: Counter[str] = Counter()
    for topic, findings in _examine(args):
        for finding in _guarded(findings):
            levels[finding.level] += 1
            print(f"{finding.level:<6}{topic:<12} {finding.text}", flush=True)
            if finding.fix:
                print(f"{'fix:':>18} {finding.fix}", flush=True)
    faults, notes = levels["FAULT"], levels["note"]
    print(f"\n{faults} fault{'s' * (faults != 1)}, {notes} note{'s' * (notes != 1)}")
    return 1 if faults else 0


def _examine(args: argparse.Namespace) -> Iterator[tuple[str, Iterable[Finding]]]:
    try:
        config = load_config(args.config).overridden(sources=args.source and [args.source], model=args.model)
    except CrowdgazeError as error:
        yield "config", [fault(str(error), "correct it and run this again: the other checks depend on it")]
        return
    yield "config", [ok(str(config.path or "none, so the defaults apply"))]

    try:
        model = DirectionModel.load(config.model)
        yield "model", [ok(f"{model.name} ({config.model or 'shipped'})")]
    except CrowdgazeError as error:
        installed = config.path == SYSTEM_CONFIG
        fix = (
            "sudo crowdgaze install-model DIR (or --shipped)"
            if installed
            else "name a folder from export-model"
        )
        yield "model", [fault(str(error), fix)]
        model, config = DirectionModel.load(), replace(config, model=None)  # the rest can still be checked

    for topic, check in CHECKS:
        yield topic, check(config)
    sample = camera.sample_camera(config, args.seconds, service=not args.source)
    yield "camera", camera.check_camera(config, sample)
    if not sample.problem:
        yield "picture", camera.check_picture(config, model, sample)
        yield "head size", camera.check_head_sizes(config, sample, service=not args.source)
    yield "speed", camera.check_speed(model, sample)


def _guarded(findings: Iterable[Finding]) -> Iterator[Finding]:
    """One check that cannot finish must not hide the others."""
    try:
        yield from findings
    except (CrowdgazeError, OSError) as error:
        yield fault(str(error), "deal with the faults above, then run this again")
