"""Checks on the service, its files, and who may use them."""

import getpass
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from crowdgaze.config import SYSTEM_CONFIG, Config
from crowdgaze.doctor import Finding, fault, note, ok
from crowdgaze.errors import CrowdgazeError
from crowdgaze.service.installed import JOURNAL_HINT, unit_state
from crowdgaze.service.status import read_status
from crowdgaze.upload.state import upload_status

MANY_RESTARTS = 3


def check_service(config: Config) -> Iterator[Finding]:
    state = unit_state()
    if config.path != SYSTEM_CONFIG or state.get("LoadState") != "loaded":
        return
    if state["ActiveState"] == "inactive":
        yield note("stopped, so nothing is being logged", "sudo systemctl start crowdgaze")
    elif state["ActiveState"] != "active":
        yield fault(f"not running; it has been restarted {state['NRestarts']} times", JOURNAL_HINT)
    elif int(state["NRestarts"]) >= MANY_RESTARTS:
        yield note(f"running, but it has been restarted {state['NRestarts']} times", JOURNAL_HINT)
    else:
        yield ok("running")
    if state["UnitFileState"] != "enabled":
        yield fault("it will not start at boot", "sudo systemctl enable crowdgaze")


def check_permissions(config: Config) -> Iterator[Finding]:
    log = config.log.path.absolute()
    grant = f"in the clone, run: sudo systemd/install.sh --user {getpass.getuser()}"
    if (
        config.path is None
        and os.path.isdir(SYSTEM_CONFIG.parent)
        and not os.access(SYSTEM_CONFIG.parent, os.X_OK)
    ):
        yield fault("the service is installed, but you may not read its config or its log", grant)
    elif os.path.exists(log):
        if not os.access(log, os.R_OK):
            yield fault(f"you may not read {log}", grant if config.path == SYSTEM_CONFIG else "ask its owner")
        elif _open_to_all(log):
            yield fault(f"every user of this machine can read {log}", f"sudo chmod o-rwx {log}")
        else:
            yield ok(f"you can read {log}, and other users cannot")
    elif config.path == SYSTEM_CONFIG:
        yield note(f"{log} does not exist yet", "start the service; it can write only in /var/lib/crowdgaze")
    elif not os.path.isdir(folder := nearest_existing(log)) or not os.access(folder, os.W_OK):
        yield fault(f"you cannot create {log}", "set log.path to a folder that you can write in")
    else:
        yield ok(f"you can create {log}")
    has_password = any("@" in source and "://" in source for source in config.sources)
    if config.path and has_password and _open_to_all(config.path):
        yield note("every user can read the camera's password in the config", f"chmod o-rwx {config.path}")


def check_log(config: Config) -> Iterator[Finding]:
    path = config.log.path
    if not os.access(path, os.R_OK):
        return
    try:
        status = read_status(config)
    except CrowdgazeError as error:
        yield fault(str(error), "if it is damaged, `crowdgaze run` sets it aside and starts another")
        return
    if status["log_problem"]:
        yield fault(status["log_problem"], "free some space on the disk, or replace a failing card")
    else:
        days = f"; about {status['days_that_fit']:,.0f} days fit" if status["days_that_fit"] else ""
        yield ok(f"{status['poses']:,} poses{days}")


def check_upload(config: Config) -> Iterator[Finding]:
    if not config.upload.url or not os.access(config.log.path, os.R_OK):
        return
    status = upload_status(config.log.path)
    if status["problem"]:
        yield fault(status["problem"], "check the network, upload.url and the token; poses wait in the log")
    else:
        yield ok(f"{status['waiting']:,} poses waiting; last sent: {status['last_success'] or 'never'}")


def nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.absolute().parents) if os.path.exists(place))


def _open_to_all(file: Path) -> bool:
    folders_open = all(folder.stat().st_mode & stat.S_IXOTH for folder in file.resolve().parents)
    return folders_open and bool(file.stat().st_mode & stat.S_IROTH)
