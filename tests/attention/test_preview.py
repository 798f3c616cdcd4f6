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
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import yaml

import crowdgaze
from crowdgaze.cli import main
from crowdgaze.config import load_config
from crowdgaze.errors import SourceError
from crowdgaze.heads import Frame, Heads
from crowdgaze.preview import scene, viewfinder
from crowdgaze.preview.drawing import load_drawing
from crowdgaze.preview.marks import Marker, Seen
from crowdgaze.preview.server import MAX_BODY, PreviewServer
from crowdgaze.service.control import fetch_health
from harness.processes import wait_for

DEMO_CLIP = Path(crowdgaze.__file__).parent / "assets" / "demo.mp4"
CONFIG = "# My shop\ntimezone: UTC  # not London\n"
SHOP = f"""{CONFIG}targets:
  # by the bakery
  - name: window  # repainted
    zone: [[0.1, 0.3], [0.4, 0.3], [0.4, 0.7], [0.1, 0.7]]
    door: entrance
  # at the bus stop
  - name: poster  # temporary
    line: [[0.6, 0.9], [0.9, 0.9]]
doors:
  - {{name: entrance, line: [[0.5, 0.1], [0.5, 0.6]], inside: [0.6, 0.3]}}
masks:
  - [[0.8, 0.05], [0.95, 0.05], [0.95, 0.3], [0.8, 0.3]]
"""
WINDOW = np.array([[0.1, 0.3], [0.4, 0.3], [0.4, 0.7], [0.1, 0.7]])


@pytest.fixture
def camera(monkeypatch):
    """Two heads: the left one faces the camera, and the right one the picture's right."""
    state = SimpleNamespace(size=24, unplugged=False, covered=False, opened=0)

    def frames():
        state.opened += 1
        for index in count():
            time.sleep(0.02)
            if state.unplugged:
                raise SourceError("the camera is unplugged")
            columns = [[160, 480], [240, 240], [state.size] * 2, [0, 90], [0, 90], [0.9, 0.9]]
            heads = Heads(np.array([1, 2]), *np.array(columns, float))
            image = np.full((480, 640, 3), 120, np.uint8)
            if not state.covered:
                image[:8, : 8 * (index % 80)] = 0  # or it would be frozen
            yield Frame(image, index, index / 10), heads[np.full(2, not state.covered)]

    monkeypatch.setattr(viewfinder, "live_view", lambda config: closing(frames()))
    return state


@contextmanager
def serving(file, port=0):
    finder = viewfinder.Viewfinder(load_config(file))
    with PreviewServer(port, finder, file, print) as server, closing(finder):
        finder.start()
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server(camera, tmp_path):
    (file := tmp_path / "config.yaml").write_text(CONFIG)
    with serving(file) as server:
        yield server


@pytest.fixture
def shop(server, page):
    """The page, open on a config with something of everything."""
    server.file.write_text(SHOP)
    open_page(page, server.link)
    return server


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
    assert request(server, "/marks", '{"seen": {"width": 0}}')[0] == 400
    body = {"drawing": {"targets": [{}]}, "based_on": load_drawing(server.file), "origins": {"targets": [3]}}
    assert request(server, "/save", json.dumps(body))[0] == 422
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


def saved(page, file, answer=None):
    page.click("#save")
    if answer:
        page.click(f"#when [value={answer}]")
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


@pytest.mark.parametrize("held", [False, True])
@pytest.mark.slow
def test_the_rings_follow_the_unsaved_drawing(page, server, held):
    open_page(page, server.link)
    page.set_checked("#freeze", held)
    page.click("#add-target")
    page.wait_for_selector(".mark.looking[cx='160']")
    page.fill("[name=facing]", "90")
    page.wait_for_selector(".mark.looking[cx='480']")
    assert page.locator(".mark.looking").count() == 1
    page.click("#add-mask")
    drag(page, (0.6, 0.3), (0.9, 0.7))
    page.wait_for_selector(".mark[cx='480']", state="detached")
    page.click("#add-staff")
    drag(page, (0.1, 0.3), (0.4, 0.7))
    page.wait_for_selector(".mark.staff[cx='160']")


@pytest.mark.slow
def test_mistakes_are_undone_and_small_acts_delete_nothing(page, shop):
    page.dblclick(".target [name=remove]")
    assert page.locator(".target").count() == 1
    page.click(".target [name=name]")
    assert page.is_disabled("[name=wide]") and page.is_disabled("[name=facing]")
    page.locator(".target [name=name]").press_sequentially("xyz")
    drag(page, (0.9, 0.9), (0.7, 0.5))
    for _ in range(3):
        assert page.is_enabled("#save")
        page.keyboard.press("Control+z")
    assert page.is_disabled("#save") and page.is_disabled("#undo")
    page.click("#redo")
    page.fill(".target [name=name]", "window")
    saved(page, shop.file, "correction")
    assert "targets:\n  # at the bus stop\n  - name: window  # temporary\n    line:" in shop.file.read_text()


@pytest.mark.slow
def test_whole_shapes_are_selected_and_moved(page, shop):
    page.mouse.click(*on_picture(page, 0.87, 0.15))
    assert page.locator("#masks .selected").count() == 1 and page.is_disabled("#save")
    drag(page, (0.2, 0.4), (0.02, 0.5))  # further than the edge allows
    drag(page, (0.5, 0.45), (0.6, 0.45))
    config = saved(page, shop.file, "correction")
    assert config["targets"][0]["zone"] == near(np.add(WINDOW, [-0.1, 0.1]))
    (door,) = config["doors"]
    assert [*door["line"], door["inside"]] == near([(0.6, 0.1), (0.6, 0.6), (0.7, 0.3)])
    assert "since" not in shop.file.read_text()


@pytest.mark.slow
def test_a_finger_draws_and_drags_without_scrolling_the_page(browser, server):
    server.file.write_text(SHOP)
    phone = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
    with closing(browser.new_context(**phone)) as context:
        page = context.new_page()
        open_page(page, server.link)
        screen = context.new_cdp_session(page)

        def swipe(start, end):
            path = [on_picture(page, *place) for place in np.linspace(start, end, 6)]
            for kind, (x, y) in zip(["touchStart", *["touchMove"] * 5], path, strict=True):
                screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
            screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

        swipe((0.4, 0.7), (0.35, 0.45))
        page.tap("#add-door")
        swipe((0.6, 0.8), (0.9, 0.7))
        page.touchscreen.tap(*on_picture(page, 0.8, 0.5))
        page.tap("#add-staff")
        swipe((0.05, 0.95), (0.3, 0.8))
        for control in ("#canvas", "#undo", "#save"):
            box = page.locator(control).bounding_box()
            assert min(box["x"], box["y"], 360 - box["x"] - box["width"], 640 - box["y"] - box["height"]) >= 0
        config = saved(page, server.file, "correction")
    assert config["targets"][0]["zone"][2] == near((0.35, 0.45))
    door = config["doors"][1]
    assert [*door["line"], door["inside"]] == near([(0.6, 0.8), (0.9, 0.7), (0.8, 0.5)])
    assert config["staff"] == near([[(0.05, 0.95), (0.3, 0.95), (0.3, 0.8), (0.05, 0.8)]])


@pytest.mark.slow
def test_a_change_from_today_leaves_the_past_as_it_was(page, shop):
    before, today = load_drawing(shop.file), datetime.now(UTC).date().isoformat()
    drag(page, (0.2, 0.4), (0.25, 0.4))
    page.fill(".door [name=name]", "front door")
    page.locator(".target [name=remove]").nth(1).click()
    page.click("#save")
    page.keyboard.press("Escape")
    assert shop.file.read_text() == SHOP
    saved(page, shop.file, "today")
    after = load_drawing(shop.file)
    for kind in ("targets", "doors"):
        assert after[kind][:-1] == [item | {"until": today} for item in before[kind]]
    assert after["doors"][-1] == before["doors"][0] | {"name": "front door", "since": today}
    window = after["targets"][-1]
    assert (window["name"], window["since"], window["door"]) == ("window", today, "front door")
    assert window["zone"] == near(np.add(WINDOW, [0.05, 0]))
    # Today's version has no past, so there is nothing to ask.
    drag(page, (0.25, 0.4), (0.25, 0.5))
    assert len(saved(page, shop.file)["targets"]) == 3


@pytest.mark.slow
def test_a_correction_names_a_date_so_that_it_reaches_a_collectors_past(page, camera, tmp_path):
    (file := tmp_path / "config.yaml").write_text(SHOP + "upload: {url: 'https://collector.invalid/poses'}\n")
    with serving(file) as server:
        open_page(page, server.link)
        drag(page, (0.2, 0.4), (0.25, 0.4))
        window, poster = saved(page, file, "correction")["targets"]
    assert window["since"] < "1971" and "since" not in poster


@pytest.mark.slow
def test_a_draft_outlasts_a_reload_a_restart_and_an_edit_by_hand(page, camera, tmp_path):
    (file := tmp_path / "config.yaml").write_text(CONFIG)
    with serving(file) as server:
        open_page(page, server.link)
        page.click("#add-mask")
        drag(page, (0.1, 0.1), (0.4, 0.4))
        page.reload()
        page.wait_for_selector("#saved:has-text('is back')")
    page.wait_for_selector("#problem:has-text('is kept')")
    page.click("#add-staff")
    drag(page, (0.6, 0.6), (0.9, 0.9))
    with serving(file, server.server_address[1]) as server:
        open_page(page := page.context.new_page(), server.link)
        config = saved(page, file)
        assert len(config["masks"]) == len(config["staff"]) == 1
        page.click("#masks [name=remove]")
        file.write_text(SHOP)
        page.reload()
        page.wait_for_selector("#saved:has-text('has changed')")
        assert page.locator(".target").count() == 2
        page.click("#undo")
        assert [len(load_drawing(file)[kind]) for kind in ("masks", "staff")] == [1, 0]
        saved(page, file, "correction")
        assert [len(load_drawing(file)[kind]) for kind in ("masks", "staff")] == [0, 1]


@pytest.mark.slow
def test_what_is_drawn_during_a_slow_save_stays_unsaved(page, shop):
    held = []
    page.route("**/save", lambda route: held.append(route), times=1)
    drag(page, (0.87, 0.15), (0.8, 0.15))
    page.click("#save")
    page.click("#add-mask")
    drag(page, (0.1, 0.8), (0.3, 0.95))
    held[0].continue_()
    page.wait_for_selector("#saved:has-text('Not saved yet')")
    assert len(load_drawing(shop.file)["masks"]) == 1
    assert len(saved(page, shop.file)["masks"]) == 2


def test_the_advice_on_sizes_holds_steady_near_its_limit():
    marker, verdicts, random = Marker(), set(), np.random.default_rng(1)
    picture = np.zeros((48, 64, 3), np.uint8)
    for index in range(600):
        small = 1 / 3 + 0.25 * np.sin(index / 10)
        size = np.where(random.random(6) < small, 12.0, 20.0)
        frame, heads = Frame(picture, index, index / 4), Heads(np.arange(6), *[size] * 6)
        marker.remember(frame, heads)
        if index % 10 == 9 and index > 150:
            verdicts.add(marker.marked(Seen.of(frame, heads), {})["sizes"]["too_small"])
    assert verdicts in ({True}, {False})


def test_the_empty_scene_has_nobody_in_it_and_is_the_owners_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(scene, "SAMPLE_SECONDS", 0)

    def frames():
        for index in count():
            image = np.full((240, 320, 3), (40, 80, 120), np.uint8)
            # One who never moves, one who leaves late, and a passer who was not found.
            places = [40, 160] if index < 12 else [40]
            for x in (*places, 200 + 8 * index):
                image[45:130, x - 10 : x + 10] = 255
            rows = np.array([(x, 50, 10, 0, 0, 1) for x in places], float)
            yield Frame(image, index, index), Heads(np.arange(len(places)), *rows.T)

    scene.save_empty_scene(frames(), file := tmp_path / "scene.jpg")
    picture = cv2.imread(str(file))
    assert picture.max() < 180 and picture[80, 160] == pytest.approx((40, 80, 120), abs=3)
    assert file.stat().st_mode & 0o777 == 0o600


@pytest.mark.slow
def test_the_page_saves_the_empty_scene_on_request_and_says_what_to_run(page, shop, monkeypatch, tmp_path):
    monkeypatch.setattr(scene, "SAMPLE_SECONDS", 0)
    monkeypatch.chdir(tmp_path)
    assert not list(tmp_path.glob("*.jpg"))
    page.click("#save-scene")
    page.wait_for_selector("#scene[src]")
    (file,) = tmp_path.glob("*.jpg")
    run, report = page.locator("#next code").all_inner_texts()
    assert run.startswith("crowdgaze run --config") and f"--backdrop {file}" in report


@pytest.mark.slow
def test_the_page_says_when_heads_are_small_and_when_the_camera_is_lost(page, server, camera):
    open_page(page, server.link)
    page.wait_for_selector("#hint:has-text('about 24 pixels')")
    page.set_viewport_size({"width": 360, "height": 900})
    form = page.locator("#add-target").bounding_box()
    camera.size = 10
    page.wait_for_selector("#hint.warning:has-text('too small')")
    camera.unplugged = True
    page.wait_for_selector("#problem:has-text('unplugged')")
    assert page.locator("#add-target").bounding_box() == form
    camera.unplugged = False
    page.wait_for_selector("#problem", state="hidden")


@pytest.mark.slow
def test_the_page_says_when_the_camera_is_blind_or_turned(page, server, camera, tmp_path, monkeypatch):
    open_page(page, server.link)
    camera.covered = True
    page.wait_for_selector("#problem:has-text('lens is covered')")
    monkeypatch.undo()
    (file := tmp_path / "turned.yaml").write_text(f"{{source: {DEMO_CLIP}, rotate: 180}}")
    with serving(file) as turned:
        open_page(page, turned.link)
        page.wait_for_selector("#problem:has-text('upside down'):has-text('rotate: 0')")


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
