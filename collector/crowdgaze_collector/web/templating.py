"""The collector's own pages, in the report's style."""

from datetime import datetime
from urllib.parse import urlencode

import jinja2
from aiohttp import web

from crowdgaze_collector.devices import state_of
from crowdgaze_collector.store import token_hash
from crowdgaze_collector.web.backend import SESSION_COOKIE
from crowdgaze_collector.web.questions import FORM_KEYS, RANGES, Question


def _ago(seconds: int) -> str:
    units = (("days", 86400), ("h", 3600), ("min", 60))
    return next(
        (f"{seconds // size} {unit} ago" for unit, size in units if seconds >= 2 * size), f"{seconds} s ago"
    )


_LOADERS = [jinja2.PackageLoader(package) for package in ("crowdgaze_collector", "crowdgaze.reports")]
_TEMPLATES = jinja2.Environment(
    loader=jinja2.ChoiceLoader(_LOADERS), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters |= {
    "ago": _ago,
    "day": lambda day: f"{day.day} {day:%b %Y}",
    "moment": lambda seconds, zone: f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%d %H:%M}",
    "count": "{:,.0f}".format,
    "sentence": lambda text: f"{text[:1].upper()}{text[1:]}{'.' * (text[-1:] not in '.?')}",
}
_TEMPLATES.globals |= {"state_of": state_of, "RANGES": RANGES}


def proof_of(cookie: str | None) -> str:
    """For a form: another site can make the browser send our cookies, but cannot read them."""
    return token_hash(f"form {cookie}") if cookie else ""


def render(request: web.Request, template: str, **values: object) -> str:
    """Links are relative, so that a proxy may serve the pages under a path."""
    root = "../" * (request.rel_url.raw_path.count("/") - 1) or "./"
    question = values.get("question")  # in which a button's range has become days
    pairs = question.pairs if isinstance(question, Question) else request.query.items()
    back = urlencode([pair for pair in pairs if pair[1] and pair[0] in ("device", *FORM_KEYS)])
    proof = proof_of(request.cookies.get(SESSION_COOKIE))
    return _TEMPLATES.get_template(template).render(root=root, back=back, proof=proof, **values)


def html_response(request: web.Request, template: str, status: int = 200, **values: object) -> web.Response:
    return web.Response(text=render(request, template, **values), status=status, content_type="text/html")
