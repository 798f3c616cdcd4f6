"""The walk-throughs run as they stand, and the manual's links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import cv2
import pytest

from tests.runtime.support import DEMO_CLIP, demo_frames

REPO = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPO / "docs" / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_walk_throughs(crowdgaze, capsys):
    shutil.copy(DEMO_CLIP, "street.mp4")
    cv2.imwrite("photo.jpg", demo_frames(46)[-1])
    Path("crowdgaze.yaml").write_text(*blocks("walkthrough.md", "yaml"))
    for line in "".join(blocks("walkthrough.md", "sh")).splitlines():
        if (words := shlex.split(line)[1:])[0] not in ("preview", "doctor"):  # these watch in real time
            assert crowdgaze(*words)[0] == 0
    exec("".join(blocks("python.md", "python")), {})
    assert capsys.readouterr().out.splitlines()[-1] == "display 7 4"


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [REPO / "README.md", *(REPO / "docs").glob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.exists(), f"{page.name}: {name}"
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                slugs = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
                assert anchor in slugs, f"{page.name}: {name}#{anchor}"
