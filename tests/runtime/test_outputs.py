import errno
import os
from pathlib import Path

import pytest

from crowdgaze.errors import CrowdgazeError
from crowdgaze.log.writer import LogWriter
from crowdgaze.system.outputs import replacing


@pytest.mark.parametrize(
    "name", ["in.mp4", "soft.mp4", "hard.mp4", "later.db", "later.db-wal", "other.db", "other.db-wal", "copy"]
)
def test_no_output_replaces_an_input_or_a_log(name):
    Path("in.mp4").write_text("film")
    os.symlink("in.mp4", "soft.mp4")
    os.link("in.mp4", "hard.mp4")
    LogWriter(Path("other.db")).close()
    Path("copy").write_bytes(Path("other.db").read_bytes())
    before = {path: path.read_bytes() for path in Path().iterdir()}
    inputs = [Path("in.mp4"), None, Path("later.db")]
    with pytest.raises(CrowdgazeError, match="would overwrite"), replacing(Path(name), inputs):
        pass
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_failed_write_leaves_the_old_file_whole():
    Path("page.html").write_text("old")
    with (
        pytest.raises(CrowdgazeError, match=r"cannot write page\.html: No space"),
        replacing(Path("page.html")) as draft,
    ):
        draft.write_text("ha")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    assert os.listdir() == ["page.html"] and Path("page.html").read_text() == "old"


@pytest.mark.parametrize(("private", "mode"), [(False, 0o664), (True, 0o600)])
def test_a_file_keeps_its_links_and_mode_unless_it_shows_people(private, mode):
    Path("out").write_text("old")
    Path("out").chmod(0o664)
    os.symlink("out", "link")
    with replacing(Path("link"), private=private) as draft:
        draft.write_text("new")
    assert (Path("out").read_text(), Path("out").stat().st_mode & 0o777) == ("new", mode)
