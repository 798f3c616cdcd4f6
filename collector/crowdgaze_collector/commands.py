"""The subcommands of `crowdgaze-collector`."""

import argparse
import asyncio
import json
import logging
import math
import os
import shlex
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from crowdgaze.config.upload import is_web_address
from crowdgaze.errors import CrowdgazeError
from crowdgaze.reports.output import (
    add_report_arguments,
    format_of,
    open_output,
    period_choice,
    write_reports,
)
from crowdgaze.system.console import OneLineParser, note
from crowdgaze.times import closed_range, format_time, parse_range
from crowdgaze_collector import server
from crowdgaze_collector.devices import list_devices
from crowdgaze_collector.enrolment import certificates_in, make_invite
from crowdgaze_collector.erasing import erase
from crowdgaze_collector.intake import TOKEN_CACHE_SECONDS
from crowdgaze_collector.sites import SiteRecord, open_sites, reports_of
from crowdgaze_collector.store import DEVICE, READER, Store
from crowdgaze_collector.tables import InviteRow

PROGRAM = "crowdgaze-collector"
SYSTEM_STORE = Path("/var/lib/crowdgaze-collector/collector.db")


def dispatch(argv: Sequence[str]) -> int:
    names_no_command = not argv or (argv[0].startswith("-") and argv[0] not in ("-h", "--help"))
    args = _parser().parse_args(["serve", *argv] if names_no_command else argv)
    args.run(args)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = OneLineParser(
        prog=PROGRAM, description="Receives uploads from crowdgaze devices, and reports on them."
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(
        name: str, run: Callable[[argparse.Namespace], None], summary: str
    ) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        subparser.set_defaults(run=run)
        subparser.add_argument(
            "--store",
            action="append",
            metavar="FILE|URL",
            help="a SQLite file, or, once for each shard, http://USER@HOST:8123/DATABASE for ClickHouse "
            f"(default: $CROWDGAZE_STORE, else {SYSTEM_STORE} if that folder exists, else collector.db)",
        )
        subparser.add_argument(
            "--password-file", type=Path, metavar="FILE", help="holds ClickHouse's password"
        )
        return subparser

    serve = command("serve", _serve, "take uploads and serve the fleet page (the default)")
    serve.add_argument("--listen", default="127.0.0.1:8750", metavar="HOST:PORT", help="default: %(default)s")
    serve.add_argument(
        "--certificate", type=Path, metavar="PEM", help="serve HTTPS with this certificate chain"
    )
    serve.add_argument("--key", type=Path, metavar="PEM", help="the certificate's private key")
    serve.add_argument("--behind-proxy", action="store_true", help="allow plain HTTP beyond loopback")
    serve.add_argument("--url", type=_web_address, help="the collector's address, as invites should give it")
    serve.add_argument(
        "--webhook",
        type=_web_address,
        default=os.environ.get("CROWDGAZE_WEBHOOK") or None,
        metavar="URL",
        help="tell it when a site goes silent, blind or faulty, or recovers (default: $CROWDGAZE_WEBHOOK)",
    )
    serve.add_argument("--max-age-days", type=_positive, metavar="N", help="erase what is older")
    serve.add_argument(
        "--accept-power-cut-risk",
        action="store_true",
        help="use a ClickHouse that cannot sync inserts, so that a power cut can lose acknowledged poses",
    )

    invite = command("invite", _invite, "print the command that enrols a device")
    invite.add_argument("site", nargs="?", default="", metavar="SITE", help="the name in reports")
    invite.add_argument("--device", default="", metavar="ID", help="the device whose place it takes")
    invite.add_argument("--hours", type=_positive, default=24, help="until it expires (default: %(default)s)")
    invite.add_argument("--url", type=_web_address, help="default: where the collector last listened")
    invite.add_argument(
        "--certificate", type=Path, metavar="PEM", help="default: the one that it last served"
    )

    for role, name in ((DEVICE, "ID"), (READER, "NAME")):
        add = command(
            f"add-{role}", _add, f"print a new token for a {role}; for several, each after its {name}"
        )
        add.add_argument("names", nargs="+", metavar=name)
        revoke = command(f"revoke-{role}", _revoke, f"stop a {role}'s token from working")
        revoke.add_argument("name", metavar=name)
        add.set_defaults(role=role)
        revoke.set_defaults(role=role)

    devices = command("devices", _devices, "list the devices, with last contact, health and backlog")
    devices.add_argument("--json", action="store_true")

    setups = command("setups", _setups, "list a device's set-ups, with the time from which each held")
    setups.add_argument("device", metavar="ID")

    poses = command("poses", _poses, "print a device's poses as CSV")
    erasing = command("erase", _erase, "delete a device's data, or a period of it, for good")
    for subparser in (poses, erasing):
        subparser.add_argument("device", metavar="ID")
        subparser.add_argument("--since", metavar="T", help="from this time on")
        subparser.add_argument("--until", metavar="T", help="before this time")
    erasing.add_argument("--yes", action="store_true", help="without it, nothing is deleted")

    report = command("report", _report, "the attention report of one device, or of several side by side")
    report.add_argument("devices", nargs="+", metavar="ID")
    report.add_argument(
        "--by", type=str.lower, choices=("total", "day", "hour"), help="the rows of a table or CSV"
    )
    report.add_argument("--setup", metavar="N", help="judge all time by this one of `setups`, or by `latest`")
    add_report_arguments(report)
    return parser


def _positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) <= 100_000:
            return float(text)
    raise argparse.ArgumentTypeError("must be a number above 0, and up to 100000")


def _web_address(text: str) -> str:
    if not is_web_address(text):
        raise argparse.ArgumentTypeError("must be an address that starts with http or https")
    return text


def _open_store(args: argparse.Namespace, *, create: bool = False) -> Store:
    default = SYSTEM_STORE if SYSTEM_STORE.parent.exists() else SYSTEM_STORE.name
    named = os.environ.get("CROWDGAZE_STORE", "")
    places = args.store or (named.split() if "://" in named else [named or str(default)])
    password = args.password_file.read_text("utf-8-sig", "replace").strip() if args.password_file else ""
    if not password.isprintable():
        raise CrowdgazeError(f"{args.password_file} must hold the password alone, on one line")
    return Store.open(places, password, create=create)


def _serve(args: argparse.Namespace) -> None:
    logging.getLogger(__package__).setLevel(logging.INFO)
    if args.key and not args.certificate:
        raise CrowdgazeError("--key needs --certificate")
    tls = server.tls_context(args.certificate, args.key) if args.certificate else None
    host, port = server.listening_address(args.listen, is_protected=bool(tls or args.behind_proxy))
    chain = certificates_in(args.certificate) if tls else ""
    options = server.Options(
        host, port, tls, chain, args.behind_proxy, args.url, args.max_age_days, args.webhook
    )
    with _open_store(args, create=True) as store:
        server.require_durability(store, accept_risk=args.accept_power_cut_risk)
        asyncio.run(server.serve(store, options))


def _invite(args: argparse.Namespace) -> None:
    chain = certificates_in(args.certificate) if args.certificate else ""
    with _open_store(args, create=bool(args.url)) as store:
        invite = make_invite(store, args.site.strip(), args.device, args.hours, args.url, chain)
    note(
        f"Run this on the Pi. It works once, within {args.hours:g} h. With nothing installed there yet, "
        "give its last word to: sudo systemd/install.sh --enrol"
    )
    print(f"sudo crowdgaze enrol {shlex.quote(str(invite))}")


def _add(args: argparse.Namespace) -> None:
    with _open_store(args, create=True) as store:
        for name, token in store.add_tokens(args.role, args.names).items():
            print(f"{name} {token}" if len(args.names) > 1 else token)


def _revoke(args: argparse.Namespace) -> None:
    with _open_store(args) as store:
        store.revoke(args.role, args.name)
    time.sleep(TOKEN_CACHE_SECONDS)  # so that, once this returns, no collector takes the token


def _devices(args: argparse.Namespace) -> None:
    with _open_store(args) as store:
        devices = list_devices(store)
    if args.json:
        print(json.dumps({"devices": devices}, indent=1))
        return
    keys = ("device", "site", "state", "last_contact", "backlog", "problems")
    rows = [keys, *([_cell(device[key]) for key in keys] for device in devices)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def _cell(value: object) -> str:
    """A device's words must not drive the terminal."""
    text = "; ".join(value) if isinstance(value, list) else "-" if value is None else str(value)
    return "".join(character if character.isprintable() else " " for character in text[:200])


def _setups(args: argparse.Namespace) -> None:
    with _open_store(args) as store:
        record = SiteRecord(store.shard_of(args.device), args.device)
        for number, (since, setup) in enumerate(record.setups, 1):
            start = "the start" if math.isinf(since) else format_time(round(since * 1000), record.zone)
            print(f"{number}  from {start}  {json.dumps(setup.as_config())}")


def _poses(args: argparse.Namespace) -> None:
    with _open_store(args) as store:
        record = SiteRecord(store.shard_of(args.device), args.device)
        sys.stdout.writelines(record.history.csv_chunks(*parse_range(args.since, args.until, record.zone)))


def _erase(args: argparse.Namespace) -> None:
    with _open_store(args) as store:
        record = SiteRecord(store.shard_of(args.device), args.device)
        since, until = parse_range(args.since, args.until, record.zone)
        ends = {"from": since, "until": until}
        period = "".join(
            f" {word} {format_time(ms, record.zone)}" for word, ms in ends.items() if ms is not None
        )
        what = f"the data of {record.name}{period}" if period else f"all the data of {record.name}"
        if not args.yes:
            raise CrowdgazeError(f"this would erase {what}, for good: add --yes")
        count = erase(record.shard, args.device, *closed_range(since, until))
        for shard in store.shards if not period else ():
            shard.delete(InviteRow, "device = ?", (args.device,))
    note(f"Erased {what}: {count:,} poses. What it sees from now on is taken, unless you revoke-device it.")


def _report(args: argparse.Namespace) -> None:
    with _open_store(args) as store:
        reports = reports_of(open_sites(store, args.devices, args.setup), period_choice(args))
    with open_output(args.output, [args.password_file]) as out:
        write_reports(reports, args.format or format_of(args.output) or "table", out, args.by)
