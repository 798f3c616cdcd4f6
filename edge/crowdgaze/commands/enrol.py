"""`crowdgaze enrol`: joins a collector's fleet."""

import argparse
import os
from pathlib import Path

from msgspec.structs import replace

from crowdgaze.commands import add_config_argument
from crowdgaze.config import SYSTEM_CONFIG, Config, load_config, parse_config
from crowdgaze.config.editing import change_config
from crowdgaze.config.schema import read_settings
from crowdgaze.config.upload import CREDENTIAL, UploadSettings
from crowdgaze.errors import CrowdgazeError
from crowdgaze.log.reader import LogReader
from crowdgaze.protocol import Enrolment, Invite, LogName
from crowdgaze.system.console import note
from crowdgaze.system.identity import hardware_id
from crowdgaze.system.outputs import replacing
from crowdgaze.upload.enrolment import apply
from crowdgaze.upload.outbox import first_run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("invite", metavar="INVITE", help="as `crowdgaze-collector invite` printed it")
    parser.add_argument("--site", metavar="NAME", help="this site's name (default: the invite's)")
    parser.add_argument("--proxy", metavar="URL", help="reach the collector through this HTTP proxy")
    add_config_argument(parser)


def run(args: argparse.Namespace) -> int:
    invite = Invite.parse(args.invite)
    is_new = args.config and not args.config.exists()
    config = parse_config(b"", args.config) if is_new else load_config(args.config)
    file = _writable(config.path)  # first, since the invite works only once
    url = f"{invite.collector}/poses"
    given = read_settings(UploadSettings, {"url": url, "site": args.site, "proxy": args.proxy}, key="upload")
    settings = replace(config.upload, proxy=given.proxy or config.upload.proxy)

    enrolment = apply(invite, settings, config.upload.device or hardware_id(), _log_name(config))
    site = given.site or enrolment.site or config.upload.site
    section = {
        "url": url,
        "site": site,
        "proxy": settings.proxy,
        "device": None if enrolment.device == hardware_id() else enrolment.device,
        **_save_credentials(enrolment, file),
    }
    change_config(file, {"upload": section})
    note(f"Enrolled {site or 'this camera'} as {enrolment.device}.")
    if config.upload.url not in (None, url):
        note("To send this collector what went to the old address, run: crowdgaze upload --again")
    _restart(config)
    return 0


def _writable(file: Path | None) -> Path:
    if file is None:
        raise CrowdgazeError(
            "there is no config to write: use sudo on an installed Pi, or give --config FILE"
        )
    if not file.parent.is_dir():
        raise CrowdgazeError(f"the folder {file.parent} does not exist")
    if not all(os.access(path, os.W_OK) for path in (file.parent, file) if path.exists()):
        raise CrowdgazeError(f"enrolling writes {file} and files beside it, which you may not: use sudo")
    return file


def _log_name(config: Config) -> LogName:
    if not config.log.path.exists():
        return LogName.of(config.log.path, "")
    with LogReader(config.log.path) as log:
        return LogName.of(log.path, first_run(log))


def _save_credentials(enrolment: Enrolment, config: Path) -> dict[str, str | None]:
    """Gives the keys that name them. Two configs in one folder get files of their own."""
    prefix = "" if config.name == SYSTEM_CONFIG.name else f"{config.name}."
    token, certificates = config.with_name(prefix + CREDENTIAL), config.with_name(f"{prefix}collector.pem")
    with replacing(token, private=True) as draft:
        draft.write_text(f"{enrolment.token}\n")
        if os.geteuid() == 0:  # under sudo, it is for whoever runs this config
            os.chown(draft, (config if config.exists() else config.parent).stat().st_uid, -1)
    keys = {"token_file": token.name if prefix else None}
    if enrolment.certificates:
        with replacing(certificates) as draft:
            draft.write_text(enrolment.certificates)
        keys["ca_file"] = certificates.name
    return keys


def _restart(config: Config) -> None:
    if config.path == SYSTEM_CONFIG:
        from crowdgaze.service import installed  # here, since it loads the whole pipeline

        if installed.unit_state().get("LoadState") == "loaded":
            installed.restart(config.log.path)
            return note("The service has restarted, and is uploading.")
    note("Uploads begin with the next `crowdgaze run` or `crowdgaze upload`.")
