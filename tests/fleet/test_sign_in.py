"""Sessions and error pages, over plain HTTP."""

import asyncio
import http.client
import re
from contextlib import closing
from http.cookies import SimpleCookie
from urllib.parse import urlencode

import pytest

from crowdgaze_collector.store import DEVICE, READER, Store
from crowdgaze_collector.uploads import Refusal
from crowdgaze_collector.web import throttle
from harness.clickhouse import PASSWORD
from harness.processes import wait_for


class Visitor:
    def __init__(self, collector):
        self.port, self.cookies = collector.port, SimpleCookie()

    def visit(self, path, form=None, **headers):
        headers["Cookie"] = "; ".join(f"{name}={morsel.value}" for name, morsel in self.cookies.items())
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET" if form is None else "POST", path, form and urlencode(form), headers)
            self.response = connection.getresponse()
            self.text = self.response.read().decode()
        for cookie in self.response.headers.get_all("Set-Cookie", ()):
            self.cookies.load(cookie)
        return self.response.status

    def submit(self, path, headers=(), **fields):
        proof = re.search(r'name="proof" value="(\w+)"', self.text)[1]
        return self.visit(path, {"proof": proof} | fields, **dict(headers))

    def sign_in(self, token, **fields):
        self.visit("/sign-in")
        return self.submit("/sign-in", token=token, **fields)


@pytest.fixture
def visitor(collector):
    return Visitor(collector)


def test_a_refusal_is_explained_with_no_prompt(collector, visitor, name):
    assert visitor.visit("/ranking?sort=name") == 401 and 'value="ranking?sort=name"' in visitor.text
    assert "Basic" not in visitor.response.headers["WWW-Authenticate"]
    assert visitor.sign_in("cgr_wrong") == 401 and "mistyped" in visitor.text and "cgr_" not in visitor.text
    assert visitor.sign_in(collector.add(DEVICE, name)[name]) == 403 and "only upload" in visitor.text


@pytest.mark.parametrize("then", ["//other.test", "https://other.test", "/\\other.test", "?a\r\nX: 1"])
def test_signing_in_never_leads_elsewhere(collector, visitor, then):
    assert visitor.sign_in(f" {collector.reader}\n", then=then) == 303
    assert visitor.response.headers["Location"] == "./"


def test_a_session_reads_until_it_is_ended_by_its_own_page(collector, visitor):
    assert visitor.visit("/sign-in", {"token": collector.reader}) == 403
    assert visitor.submit("/sign-in", {"Sec-Fetch-Site": "same-site"}, token=collector.reader) == 403
    assert visitor.sign_in(collector.reader) == 303
    cookie = visitor.cookies["crowdgaze_session"]
    session = cookie.value
    assert cookie["httponly"] and cookie["samesite"] == "Lax" and collector.reader not in session
    assert visitor.visit("/poses", {"a": 1}) == 401
    assert visitor.visit("/sign-out", {"proof": "forged"}) == 403 and visitor.visit("/sign-out") == 405
    assert visitor.visit("/api/devices") == visitor.visit("/") == 200
    assert visitor.submit("/sign-out") == 303
    visitor.cookies["crowdgaze_session"] = session
    assert visitor.visit("/") == 401 and "session has ended" in visitor.text


@pytest.mark.slow
def test_revoking_a_reader_ends_its_sessions(collector, visitor, name):
    assert visitor.sign_in(collector.add(READER, name)[name]) == 303
    with Store.open(collector.places, PASSWORD) as store:
        store.revoke(READER, name)
    wait_for(lambda: visitor.visit("/") == 401)


def test_a_guesser_queues_and_others_do_not(monkeypatch):
    async def guesses(address, count):
        for _ in range(count):
            await slowing.wait_turn(address)
            slowing.note_mistake(address)

    async def sleep(seconds):
        waits.append(seconds)

    slowing, waits = throttle.Throttle(), []
    monkeypatch.setattr(throttle.asyncio, "sleep", sleep)
    monkeypatch.setattr(throttle, "time", type("Stopped", (), {"monotonic": lambda: 1000}))
    asyncio.run(guesses("a", throttle.FREE_MISTAKES + 3))
    asyncio.run(guesses("b", 1))
    assert waits == [1, 2, 3]
    with pytest.raises(Refusal, match="too many"):
        asyncio.run(guesses("a", 20))


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/report", 400, "at least one site"),
        ("/report?device=%3Cnobody%3E", 404, "&lt;nobody&gt;"),
        ("/report?device={}&from=2026-05-09&to=2026-05-02", 400, "is after the last"),
        ("/report?device={}&from=2026-05-02&to=2026-05-09&split=2026-06-01", 400, "date of change"),
        ("/report?device={}&since=2026-05-09&until=2026-05-02", 400, "first day"),
        ("/ranking?device={}&from=soon", 400, "not a date"),
        ("/ranking?device={}&before_to=2026-05-02", 400, "both"),
        ("/report?device={}&setup=9", 400, "no set-up"),
        ("/download?device={}&by=pose", 404, "no dated data"),
        ("/a/b", 404, "nothing to see"),
    ],
)
def test_an_error_is_a_page_with_a_way_back(collector, name, path, status, words):
    collector.add(DEVICE, name)
    answer, text = collector.request(path.format(name), collector.reader)
    body = text.partition("</style>")[2]
    assert answer == status and words in body and "Back to the fleet" in body and "--" not in body
