"""The subcommands of `crowdgaze-collector`."""

import argparse
import asyncio
import json
import logging
import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from crowdgaze.errors import CrowdgazeError
from crowdgaze.reports.output import (
    add_report_arguments,
    format_of,
    open_output,
    period_choice,
    write_reports,
)
from crowdgaze.system.console import OneLineParser
from crowdgaze_collector import fleet, server
from crowdgaze_collector.intake import TOKEN_CACHE_SECONDS
from crowdgaze_collector.store import DEVICE, READER, Store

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

    poses = command("poses", _poses, "print a device's poses as CSV")
    poses.add_argument("device", metavar="ID")
    poses.add_argument("--since", metavar="T", help="from this time on")
    poses.add_argument("--until", metavar="T", help="before this time")

    report = command("report", _report, "the attention report of one device, or of several side by side")
    report.add_argument("devices", nargs="+", metavar="ID")
    report.add_argument(
        "--by", type=str.lower, choices=("total", "day", "hour"), help="the rows of a table or CSV"
    )
    add_report_arguments(report)
    return parser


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
    with _open_store(args, create=True) as store:
        asyncio.run(server.serve(store, host, port, tls))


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
        devices = fleet.list_devices(store)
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


def _poses(args: argparse.Namespace) -> None:
    with _open_store(args) as store:
        sys.stdout.writelines(fleet.poses_as_csv(store, args.device, args.since, args.until))


def _report(args: argparse.Namespace) -> None:
    with _open_store(args) as store:
        if args.output and str(args.output.resolve()).removesuffix("-wal") == os.path.realpath(
            store.shards[0].name
        ):
            raise CrowdgazeError(f"-o {args.output} would overwrite the store")
        reports = fleet.build_reports(store, args.devices, period_choice(args))
    with open_output(args.output) as out:
        write_reports(reports, args.format or format_of(args.output) or "table", out, args.by)
