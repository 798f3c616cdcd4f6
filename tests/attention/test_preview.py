"""The set-up page: its guards, drawing in Chromium, and the real command beside a real service."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import yaml

import crowdgaze
from crowdgaze.cli import main
from crowdgaze.config import load_config
from crowdgaze.errors import SourceError
from crowdgaze.heads import Frame, Heads
from crowdgaze.preview import viewfinder
from crowdgaze.preview.server import MAX_BODY, PreviewServer
from crowdgaze.service.control import fetch_health
from harness.processes import wait_for

DEMO_CLIP = Path(crowdgaze.__file__).parent / "assets" / "demo.mp4"
CONFIG = "# My shop\ntimezone: UTC  # not London\n"


@pytest.fixture
def camera(monkeypatch):
    """Two heads: the left one faces the camera, and the right one the picture's right."""
    state = SimpleNamespace(size=24, unplugged=False, opened=0)

    def frames():
        state.opened += 1
        for index in count():
            time.sleep(0.02)
            if state.unplugged:
                raise SourceError("the camera is unplugged")
            columns = [[160, 480], [240, 240], [state.size] * 2, [0, 90], [0, 90], [0.9, 0.9]]
            heads = Heads(np.array([1, 2]), *np.array(columns, float))
            yield Frame(np.full((480, 640, 3), 120, np.uint8), index, index / 10), heads

    monkeypatch.setattr(viewfinder, "live_view", lambda config: closing(frames()))
    return state


@pytest.fixture
def server(camera, tmp_path):
    (file := tmp_path / "config.yaml").write_text(CONFIG)
    finder = viewfinder.Viewfinder(load_config(file))
    with PreviewServer(0, finder, file, print) as server, closing(finder):
        finder.start()
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def request(server, path, body=None, **headers):
    """A POST if there is a body. It comes as the page's own would, unless `headers` say otherwise."""
    host = f"127.0.0.1:{server.server_address[1]}"
    own = {"Origin": f"http://{host}", "Authorization": f"Bearer {server.key}"} if body is not None else {}
    sent = {name.replace("_", "-"): value for name, value in (own | headers).items() if value is not None}
    with closing(http.client.HTTPConnection(host, timeout=60)) as connection:
        connection.request("GET" if body is None else "POST", path, body, sent)
        response = connection.getresponse()
        assert response.getheader("Cache-Control") == "no-store"
        return response.status, response.read().decode()


def test_it_listens_on_loopback_and_a_token_works_once(server):
    assert server.server_address[0] == "127.0.0.1"
    path = server.link[server.link.index("/?") :]
    for wrong in ("/", "/?token=", "/?token=%C3%A9", path[:-1]):
        status, text = request(server, wrong)
        assert status == 403 and server.key not in text
    assert request(server, path, Host="rebound.invalid")[0] == 403
    assert [server.key in request(server, path)[1] for _ in range(2)] == [True, False]


@pytest.mark.parametrize("path", ["/frame", "/load", "/save"])
def test_only_the_page_itself_is_answered(server, path):
    _, loaded = request(server, "/load", "{}")
    body = json.dumps({"drawing": {"targets": [{}]}, "based_on": json.loads(loaded)["drawing"]})
    for headers in (
        {"Authorization": None},
        {"Authorization": "Bearer guess"},
        {"Origin": None},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "localhost.rebound.invalid", "Origin": "http://localhost.rebound.invalid"},
    ):
        assert request(server, path, body, **headers)[0] == 403
    assert server.file.read_text() == CONFIG
    # As through a tunnel whose near end has another port.
    assert request(server, path, body, Host="localhost:9000", Origin="http://localhost:9000")[0] == 200


def test_bad_requests_are_refused(server):
    for body in ("{", "[]", "[" * 100_000, "{}"):
        assert request(server, "/save", body)[0] == 400
    assert request(server, "/save", "", Content_Length=str(MAX_BODY + 1))[0] == 413
    assert request(server, "/save", '{"drawing": {"source": "elsewhere"}}')[0] == 422
    assert request(server, "/../server.py")[0] == 404
    assert server.file.read_text() == CONFIG


def open_page(page, link):
    page.goto(link)
    page.wait_for_selector("#picture[src]")


def on_picture(page, x, y):
    box = page.locator("#canvas").bounding_box()
    return box["x"] + x * box["width"], box["y"] + y * box["height"]


def drag(page, start, end):
    page.mouse.move(*on_picture(page, *start))
    page.mouse.down()
    page.mouse.move(*on_picture(page, *end), steps=3)
    page.mouse.up()


def saved(page, file):
    page.click("#save")
    page.wait_for_selector("#saved:has-text('Saved to')")
    return yaml.safe_load(file.read_text())


def near(points):
    return pytest.approx(np.array(points), abs=0.01)


@pytest.mark.parametrize("width", [360, 1280])
@pytest.mark.slow
def test_drawing_with_the_mouse(page, server, width):
    page.set_viewport_size({"width": width, "height": 900})
    open_page(page, server.link)
    page.click("#add-mask")
    triangle = [(0.05, 0.05), (0.3, 0.05), (0.3, 0.3)]
    for corner in (*triangle, triangle[0]):
        page.mouse.click(*on_picture(page, *corner))
    page.click("#add-target")
    drag(page, (0.1, 0.4), (0.9, 0.9))
    page.fill("[name=name]", "<b>window</b>: left")
    page.click("[name=arrow]")
    drag(page, (0.6, 0.6), (0.3, 0.6))
    page.check("[name=wide]")
    page.locator("#canvas").scroll_into_view_if_needed()
    drag(page, (0.9, 0.9), (0.8, 0.7))
    page.click("#add-target")
    page.keyboard.press("Escape")
    page.click(".selected [name=line]")
    drag(page, (0.2, 0.95), (0.7, 0.95))
    config = saved(page, server.file)

    assert server.file.read_text().startswith(CONFIG)
    assert config["masks"] == near([triangle])
    window, other = config["targets"]
    assert window.pop("zone") == near([(0.1, 0.4), (0.9, 0.4), (0.8, 0.7), (0.1, 0.9)])
    assert window == {"name": "<b>window</b>: left", "facing": 270, "tolerance": 45, "wide": True}
    assert other["line"] == near([(0.2, 0.95), (0.7, 0.95)]) and "facing" not in other
    assert page.locator("b").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    page.reload()
    page.click(".mask [name=remove]")
    assert saved(page, server.file)["masks"] == []


@pytest.mark.slow
def test_a_fault_in_the_drawing_is_shown_and_nothing_is_saved(page, server):
    open_page(page, server.link)
    page.click("#add-target")
    page.click("#cancel")
    page.fill("[name=tolerance]", "500")
    page.click("#save")
    page.wait_for_selector("#saved.warning:has-text('from 1 to 180')")
    assert server.file.read_text() == CONFIG


def test_heads_that_face_the_target_are_ringed(page, server):
    open_page(page, server.link)
    page.click("#add-target")
    page.wait_for_selector(".mark.looking[cx='160']")
    page.fill("[name=facing]", "90")
    page.wait_for_selector(".mark.looking[cx='480']")
    assert page.locator(".mark.looking").count() == 1


@pytest.mark.slow
def test_the_page_says_when_heads_are_small_and_when_the_camera_is_lost(page, server, camera):
    open_page(page, server.link)
    page.wait_for_selector("#hint:has-text('about 24 pixels')")
    camera.size = 10
    page.wait_for_selector("#hint.warning:has-text('too small')")
    camera.unplugged = True
    page.wait_for_selector("#problem:has-text('unplugged')")
    camera.unplugged = False
    page.wait_for_selector("#problem", state="hidden")


def test_a_used_link_shows_no_picture_in_another_tab(page, server):
    link = server.link
    open_page(page, link)
    assert "token" not in page.url
    other = page.context.new_page()
    other.goto(link)
    other.wait_for_selector("#problem:has-text('has been used')")
    assert other.locator("#picture[src]").count() == 0


@pytest.mark.slow
def test_it_yields_the_camera_to_a_service_and_does_not_take_it_during_a_restart(server, camera, monkeypatch):
    look = partial(server.viewfinder.look, None, None)
    monkeypatch.setattr(viewfinder, "fetch_health", lambda log: {})
    wait_for(lambda: look() and camera.opened > 1)
    monkeypatch.setattr(viewfinder, "fetch_health", lambda log: None)
    camera.unplugged = True
    assert wait_for(lambda: look().get("problem") == "the service has stopped")


@contextmanager
def command(folder, *arguments):
    environment = os.environ | {"TMPDIR": str(folder)} if arguments[0] == "preview" else None
    line = [sys.executable, "-m", "crowdgaze", *arguments]
    with subprocess.Popen(line, cwd=folder, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


@pytest.mark.slow
def test_it_looks_through_the_service_that_holds_the_camera(page, tmp_path):
    # The preview's own source does not exist, so its picture can come only from the service.
    (tmp_path / "shop.yaml").write_text("source: absent.mp4\nlog: {path: poses.db}\n")
    with command(tmp_path, "run", "--config", "shop.yaml", "--source", f"loop:{DEMO_CLIP}"):
        wait_for(lambda: fetch_health(tmp_path / "poses.db"))
        with command(tmp_path, "preview", "--config", "shop.yaml", "--port", "0") as preview:
            open_page(page, preview.stdout.readline().strip())
            page.wait_for_selector("#hint:has-text('pixels')")
    assert {file.name for file in tmp_path.iterdir() if not re.match(r"poses\.db", file.name)} == {
        "shop.yaml"
    }


@pytest.mark.slow
def test_with_no_service_and_no_config_it_opens_the_source_and_makes_one(page, tmp_path):
    with command(
        tmp_path, "preview", "--source", str(DEMO_CLIP), "--config", "new.yaml", "--port", "0"
    ) as preview:
        open_page(page, preview.stdout.readline().strip())
        assert list(tmp_path.iterdir()) == []
        page.click("#add-mask")
        drag(page, (0.1, 0.1), (0.4, 0.4))
        assert len(saved(page, tmp_path / "new.yaml")["masks"]) == 1


def test_a_port_in_use_or_a_missing_camera_is_one_line(server, camera, capsys, monkeypatch):
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    camera.unplugged = True
    for port, cause in ((server.server_address[1], "choose another with --port"), (0, "unplugged")):
        assert main(["preview", "--config", str(server.file), "--port", str(port)]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert cause in line


HANGING_CAMERA = """import cv2, runpy
from crowdgaze.sources.cameras import Loop
read, frames = Loop.read, iter(range(30))
def hang(camera):
    image = read(camera)
    if next(frames, None) is None:
        print("hung", flush=True)
        while True:
            cv2.medianBlur(image, 5)
    return image
Loop.read = hang
runpy.run_module("crowdgaze", run_name="__main__")"""


@pytest.mark.slow
def test_it_stops_cleanly_while_a_thread_is_inside_opencv(tmp_path):
    line = [sys.executable, "-c", HANGING_CAMERA, "preview", "--source", DEMO_CLIP, "--port", "0"]
    with subprocess.Popen(line, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as preview:
        assert "hung\n" in preview.stdout
        preview.terminate()
        assert preview.wait() == 0
