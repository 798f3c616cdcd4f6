"""A report as one HTML page that needs no script and loads nothing."""

from collections.abc import Sequence
from typing import TextIO

import jinja2

from crowdgaze.attention import charts, wording
from crowdgaze.attention.compare import MEASURES
from crowdgaze.attention.report import WHOLE_FRAME, Report


def write_html(reports: Sequence[Report], out: TextIO) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("crowdgaze.attention"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "count": "{:,.0f}".format,
        "percent": "{:.0%}".format,
        "duration": wording.duration,
    }
    environment.globals |= {
        "charts": charts,
        "wording": wording,
        "MEASURES": MEASURES,
        "WHOLE_FRAME": WHOLE_FRAME,
    }
    out.writelines(environment.get_template("report.html").generate(reports=reports))
