import pytest
from hypothesis import given
from hypothesis import strategies as st

from crowdgaze.config import parse_config
from crowdgaze.errors import CrowdgazeError
from crowdgaze.system.identity import hardware_id
from crowdgaze.upload.delivery import Delivery, back_off
from crowdgaze.upload.endpoint import BadContent, TooLarge, Unavailable


@given(st.integers(1, 300), st.sets(st.integers(0, 299)), st.integers(1, 400), st.integers(0, 400))
def test_each_settled_line_is_accepted_once_or_was_itself_refused(count, bad, most, outage):
    accepted, requests = [], iter(range(10**6))

    def post(lines):
        if next(requests) == outage:
            raise Unavailable("down")
        if len(lines) > most:
            raise TooLarge("413")
        if bad & set(lines):
            raise BadContent("400")
        accepted.extend(lines)

    outcome = Delivery(post).deliver(range(count))
    assert accepted == [line for line in range(outcome.settled) if line not in bad]
    assert outcome.rejected == sorted(bad & set(range(outcome.settled)))
    assert (outcome.failure is None) == (outcome.settled == count)
    assert outcome.settled or isinstance(outcome.failure, Unavailable)


def test_back_off_doubles_with_jitter_up_to_a_ceiling():
    for failures, ceiling in ((1, 2), (4, 16), (10**6, 600)):
        waits = {back_off(failures, Unavailable("", retry_after=5), 2, 600) for _ in range(20)}
        assert len(waits) == 20 and all(5 + ceiling / 2 <= wait <= 5 + ceiling for wait in waits)


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ("{url: example.org/s3cret}", "must look like"),
        ("{url: 'https://example.org:x/s3cret'}", "must look like"),
        ("{url: 'https://exa mple.org/s3cret'}", "must look like"),
        ("{url: 'https://me:s3cret@example.org'}", "token_file"),
        ("{url: 'http://example.org/s3cret', token_file: t}", "unencrypted"),
        ("{url: 'http://localhost.example.org', token_file: t}", "unencrypted"),
        ("{token: s3cret}", "token_file"),
        ("{device: 'a\"b'}", "letters, digits"),
    ],
)
def test_a_bad_section_is_refused_without_quoting_a_secret(section, cause):
    with pytest.raises(CrowdgazeError, match=cause) as error:
        parse_config(f"upload: {section}".encode())
    assert "s3cret" not in str(error.value)


def machine(root, files):
    for name, text in ({"etc/machine-id": "cloned\n"} | files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return hardware_id(root)


def interface(name, address, kind="0"):
    return {
        f"sys/class/net/{name}/{key}": value
        for key, value in (("address", address), ("addr_assign_type", kind), ("device/vendor", ""))
    }


def test_clones_of_one_card_get_their_own_ids(tmp_path):
    serial = "sys/firmware/devicetree/base/serial-number"
    assert machine(tmp_path / "a", {serial: "10000000aa\0"}) != machine(
        tmp_path / "b", {serial: "10000000ab\0"}
    )
    assert machine(tmp_path / "c", interface("eth0", "b8:01")) != machine(
        tmp_path / "d", interface("eth0", "b8:02")
    )


def test_an_id_outlasts_a_new_card_and_a_random_address(tmp_path):
    serial = {"sys/firmware/devicetree/base/serial-number": "10000000aa\0"}
    assert machine(tmp_path / "a", serial) == machine(tmp_path / "a", {"etc/machine-id": "new"})
    assert machine(tmp_path / "b", interface("eth0", "b8:01")) == machine(
        tmp_path / "b", interface("wlan0", "02:07", "3")
    )
