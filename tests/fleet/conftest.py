import itertools

import pytest

from crowdgaze import cli
from crowdgaze_collector import cli as collector_cli
from harness import clickhouse
from harness.fleet import Collector, Device, Receiver
from tests.attention.conftest import browser, page  # noqa: F401 (fixtures)

_numbers = itertools.count()


@pytest.fixture(scope="session")
def two_shards(tmp_path_factory):
    if not clickhouse.PROGRAM:
        pytest.skip("needs clickhouse-server")
    with clickhouse.shards_for("clickhouse", tmp_path_factory.mktemp("clickhouse")) as running:
        yield running


@pytest.fixture(scope="session", params=["sqlite", pytest.param("clickhouse", marks=pytest.mark.slow)])
def shards(request):
    return request.getfixturevalue("two_shards") if request.param == "clickhouse" else ()


@pytest.fixture(scope="session")
def collector(shards, tmp_path_factory):
    with Collector(tmp_path_factory.mktemp("collector"), shards) as running:
        yield running
    assert "Traceback" not in running.output.read_text()


@pytest.fixture
def name():
    """A device's name that no other test uses."""
    return f"pi-{next(_numbers)}"


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server


@pytest.fixture
def device(tmp_path, receiver):
    return Device(tmp_path, receiver.url, "s3cret-token")


@pytest.fixture
def crowdgaze(capsys):
    """Runs a subcommand with a device's config, and gives its status, output and messages."""

    def run(command, device, *arguments):
        return cli.main([command, "--config", str(device.config), *map(str, arguments)]), *capsys.readouterr()

    return run


@pytest.fixture
def admin(capsys):
    def run(*arguments):
        return collector_cli.main([*map(str, arguments)]), *capsys.readouterr()

    return run
