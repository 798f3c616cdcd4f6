"""`crowdgaze preview`: a page for aiming the camera and drawing targets, doors, staff areas and masks."""

import argparse
import getpass
import signal
import socket
import time
from contextlib import closing, suppress
from pathlib import Path

from crowdgaze.commands import add_config_argument
from crowdgaze.config import Config, load_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.preview.scene import save_empty_scene
from crowdgaze.preview.server import PreviewServer
from crowdgaze.preview.viewfinder import Viewfinder
from crowdgaze.service.live_view import live_view
from crowdgaze.system.console import note
from crowdgaze.system.outputs import check_outputs
from crowdgaze.system.supervision import StopRequest

NEW_CONFIG = Path("crowdgaze.yaml")
IDLE_MINUTES = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_argument(parser)
    parser.add_argument("--source", metavar="S", help="a camera or video to show if no service is running")
    parser.add_argument(
        "--log", type=Path, metavar="FILE", help="the log of the running service to look through"
    )
    parser.add_argument(
        "--port", type=int, default=8420, help="on 127.0.0.1 (default: 8420; 0: any free one)"
    )
    parser.add_argument(
        "--save-scene",
        type=Path,
        metavar="OUT.jpg",
        help="only save a picture of the empty scene, for a report's map",
    )


def run(args: argparse.Namespace) -> int:
    if not 0 <= args.port < 2**16:
        raise CrowdgazeError("--port must be from 0 to 65535")
    config, file = _config(args.config)
    config = config.overridden(sources=args.source and [args.source], log=args.log)
    if args.save_scene:
        return _save_scene(config, args.save_scene)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    viewfinder = Viewfinder(config)
    with (
        PreviewServer(args.port, viewfinder, file, note) as server,
        closing(viewfinder),
        suppress(KeyboardInterrupt),
    ):
        viewfinder.start()
        port = server.server_address[1]
        tunnel = f"ssh -N -L {port}:127.0.0.1:{port} {getpass.getuser()}@{socket.gethostname()}"
        note(f"From another computer, first run there: {tunnel}")
        note(f"Drawings are saved to {file}. Ctrl-C stops the page. This link works once:")
        print(server.link, flush=True)
        _serve(server)
    return 0


def _save_scene(config: Config, file: Path) -> int:
    if file.suffix.lower() not in (".jpg", ".jpeg"):
        raise CrowdgazeError(f"cannot write a picture named {file}: end its name with .jpg")
    check_outputs([file], [config.path, *map(Path, config.sources)])
    with live_view(config) as frames:
        save_empty_scene(frames, file)
    note(f"Saved {file}. See that nobody is in it, then give it to `crowdgaze report --backdrop`.")
    return 0


def _serve(server: PreviewServer) -> None:
    server.timeout = 0.25
    with StopRequest() as stop:  # an interrupt would close a socket under the thread that is answering on it
        while not stop and time.monotonic() < server.asked_at + 60 * IDLE_MINUTES:
            server.handle_request()
    if not stop:
        note(f"Stopped, since no page has been open for {IDLE_MINUTES} minutes.")


def _config(named: Path | None) -> tuple[Config, Path]:
    """The config, and the file to save to. That need not exist yet."""
    if named is None and (config := load_config()).path:
        return config, config.path
    file = named or NEW_CONFIG
    if not file.parent.is_dir():
        raise CrowdgazeError(f"cannot keep a config in {file.parent}: there is no such folder")
    return (load_config(file) if file.exists() else Config(path=file)), file
