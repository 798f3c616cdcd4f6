"""Figures, dates and warnings in the words and units that every format shares."""

from typing import NamedTuple

from crowdgaze.attention.compare import Difference, share
from crowdgaze.attention.findings import HourOfDay, Showing, did_best, entry_lift
from crowdgaze.attention.periods import HOUR
from crowdgaze.attention.report import Report
from crowdgaze.attention.subjects import WHOLE_FRAME
from crowdgaze.attention.tally import ViewDetails
from crowdgaze.attention.totals import NOT_WATCHING, Sums, Totals
from crowdgaze.attention.trust import MOST_LOST, MOST_UNREAD, SLOWEST_RATE, SMALLEST_HEAD

UNKNOWN, WITHHELD = "-", "withheld"
# Seconds that may go missing, as in a restart, with no note.
LEAST_NOTED = 60
MOST_VIEWS_NAMED = 4
FLAG_WORDS = {
    "small_heads": "heads too small",
    "unsure": "directions unsure",
    "slow": "camera too slow",
    "no_tilt": "tilt unknown",
    "overlap": "footage overlaps",
}
FAULTS = {
    "small_heads": (
        f"heads were too small to tell who looked (under {SMALLEST_HEAD} pixels)",
        "Move the camera closer, raise its resolution or narrow the zone.",
    ),
    "unsure": (
        "directions were too unsure to tell who looked",
        "Check the light and the focus, or adapt the model to this site.",
    ),
    "slow": (
        f"the camera ran too slowly to catch short looks (under {SLOWEST_RATE:g} frames a second)",
        "`crowdgaze doctor` measures the device's speed.",
    ),
    "no_tilt": (
        "the camera's tilt could not be told, and a line needs it",
        "Measure it, and set `view.tilt`.",
    ),
}
REASONS = {
    "view": "the camera's view changed",
    "model": "the model changed",
    "target": "the target or its set-up was changed",
    "door": "the door or its set-up was changed",
    "setup": "the masks or staff areas were changed",
    "not_in_force": "it was in force in only one of the periods",
    "overlap": "different footage claims the same time",
    "unmatched": "the periods share no hour of the same weekday",
    **{flag: fault for flag, (fault, _) in FAULTS.items()},
}
CAUSES = {
    NOT_WATCHING: "the camera was not watching",
    "blind": "the camera was blind",
    "expired": "the poses have expired",
    "not received yet": "the poses have not been received yet",
    "erased": "the poses were erased",
    "closed": "the site was closed",
    "not in force": "this is outside its `since` and `until`",
}


class Trust(NamedTuple):
    level: str  # good, caution or poor
    statement: str


class Summary(NamedTuple):
    """One target in a list of sites."""

    passers: str
    share: str
    range: str
    value: float | None
    verdict: str
    change: str
    reason: str
    caveats: list[str]


def duration(seconds: float) -> str:
    if seconds < 600:
        return f"{seconds:.1f} s" if seconds < 100 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 2 * HOUR else f"{seconds / HOUR:,.1f} h"


def count(sums: Sums, value: float, *, of_looks: bool = False) -> str:
    return UNKNOWN if sums.missing else WITHHELD if of_looks and sums.faults else f"{value:,.0f}"


def share_cells(sums: Sums, digits: int = 1) -> tuple[str, str]:
    """The share who looked, and its 95% range."""
    if sums.faults and not sums.missing:
        return WITHHELD, ""
    looked = share(sums.watchers, sums.judged)
    return (
        (f"{looked.value:.{digits}%}", f"{looked.low:.0%} to {looked.high:.0%}") if looked else (UNKNOWN, "")
    )


def figure_cells(report: Report, subject: int, sums: Sums) -> dict[str, str]:
    """By heading."""
    kind = report.names[subject].kind
    if kind == "door":
        return {"in": count(sums, sums.went_in), "out": count(sums, sums.went_out)}
    if kind == "frame":
        return {"passers": count(sums, sums.passers)}
    shown = not (sums.missing or sums.faults)
    conversion, interval = share_cells(sums)
    return {
        "passers": count(sums, sums.passers),
        "watchers": count(sums, sums.watchers) if shown else UNKNOWN,
        "conversion": conversion,
        "95% range": interval,
        "attention": duration(sums.attention) if shown else UNKNOWN,
        "dwell": duration(sums.dwell) if shown else UNKNOWN,
    }


def funnel(report: Report, target: int) -> dict[str, float]:
    """The steps that can be told."""
    sums = report.total.sums(target)
    steps = {"passed": sums.passers} | (
        {} if sums.faults else {"looked": sums.watchers, "stopped": sums.stopped}
    )
    return steps | ({"entered": sums.entered} if report.door_of(target) else {})


def remarks(sums: Sums) -> str:
    if why := sums.why_missing:
        return why if why in ("closed", "not in force") else f"missing: {why}"
    parts = [f"watched for {duration(sums.watched)}"] * (sums.status == "partial")
    parts += [
        f"{why} for {duration(lost)}" for why, lost in sums.lost.items() if why != NOT_WATCHING and lost >= 1
    ]
    return ", ".join([*parts, *(FLAG_WORDS[flag] for flag in sums.flags)])


def change_cells(measure: str, change: Difference) -> tuple[str, ...]:
    """Before, after, the change, its range and the verdict."""
    scale, unit, step = (100, "%", " points") if measure == "conversion" else (1, "", "")
    before, after = (UNKNOWN if value is None else f"{value * scale:,.1f}{unit}" for value in change[:2])
    amount = "" if change.change is None else f"{change.change * scale:+,.1f}{step}"
    if change.low is None or change.high is None:
        return before, after, amount, "", "no verdict" if change.reason else "too few to tell"
    return before, after, amount, f"{change.low * scale:+,.1f} to {change.high * scale:+,.1f}", change.verdict


def about_comparison(report: Report, subject: int) -> str:
    reasons = dict.fromkeys(change.reason for change in report.comparison(subject).values())
    why = [REASONS[reason] for reason in reasons if reason]
    if why:
        return f"A verdict is withheld because {', and '.join(why)}."
    return "Only the hours of the week that were watched in both periods are compared."


def about_head_on(sums: Sums) -> str:
    if not sums.head_on or sums.faults:
        return ""
    return f"{sums.head_on:,.0f} only walked straight at it: we cannot tell, so the share leaves them out."


def about_entering(sums: Sums) -> str:
    lift = entry_lift(sums)
    if lift.before is None or lift.after is None:
        return ""
    verdict = {"higher": "Watchers went in more often", "lower": "Watchers went in less often"}
    shares = f"{lift.after:.0%} of watchers went in, and {lift.before:.0%} of the others"
    return f"{shares}. {verdict.get(lift.verdict, 'That difference could be chance')}."


def clock_hour(hour: HourOfDay) -> str:
    return f"{hour.hour:02}:00 to {hour.hour + 1:02}:00"


def best_hour_cells(report: Report, subject: int, hour: HourOfDay) -> dict[str, str]:
    sums, kind = hour.sums, report.names[subject].kind
    if kind == "door":
        return {"in": f"{hour.usual(sums.went_in):,.1f}", "out": f"{hour.usual(sums.went_out):,.1f}"}
    cells = {"passers": f"{hour.usual(sums.passers):,.1f}"}
    if kind == "frame" or report.total.sums(subject).faults:
        return cells
    conversion, interval = share_cells(sums, 0)
    watchers = UNKNOWN if sums.faults else f"{hour.usual(sums.watchers):,.1f}"
    return cells | {"watchers": watchers, "conversion": conversion, "95% range": interval}


def about_best_hour(report: Report, subject: int, best: HourOfDay) -> str:
    sums, when = best.sums, clock_hour(best)
    if report.names[subject].kind == "door":
        return f"Most people come in from {when}: {best.usual(sums.went_in):,.0f} in that hour."
    if not sums.watchers or sums.faults or report.total.sums(subject).faults:
        return f"Most people pass from {when}: {best.usual(sums.passers):,.0f} in that hour."
    usual = f"{best.usual(sums.watchers):,.0f} in that hour"
    return f"Most people look from {when}: {usual}, or {sums.conversion:.0%} of passers."


def about_schedule(ranked: list[Showing]) -> str:
    if all(sums.missing for _, sums in ranked):
        return "The camera watched none of the schedule's times. Check its dates and the config's `timezone`."
    if did_best(ranked):
        return f"{ranked[0].name} did best: {ranked[0].sums.conversion:.0%} looked."
    return (
        "None did clearly better than all the rest."
        if ranked[0].sums.watchers and not ranked[0].sums.faults
        else ""
    )


def about_view(view: ViewDetails) -> str:
    if view.tilt is None:
        return "The camera's tilt cannot be told from these poses."
    how = f"estimated from the heads, for a lens of {view.field_of_view:g}°" if view.estimated else "as set"
    return f"The camera's tilt is {view.tilt:.0f}°, {how}."


def about_views(report: Report) -> list[str]:
    views = list(report.views.values())
    if len(views) == 1:
        return [about_view(views[0])]
    return [f"{view.source}: {_lower(about_view(view))}" for view in views[:MOST_VIEWS_NAMED]]


def label(report: Report, totals: Totals, unit: str) -> str:
    start = report.local(totals.start)
    if totals.end - totals.start > 25 * HOUR:
        return f"{start:%Y-%m-%d} to {report.local(totals.end - 1):%Y-%m-%d}"
    return f"{start:%a %Y-%m-%d}" if unit == "day" else f"{start:%a %Y-%m-%d %H:%M}"


def dates(report: Report) -> str:
    if not report.total.end:
        return "no dated poses"
    start, end = report.local(report.total.start), report.local(report.total.end)
    end_day = "" if start.date() == end.date() else f"{end:%a} {end.day} {end:%b %Y} "
    return f"{start:%a} {start.day} {start:%b %Y %H:%M} to {end_day}{end:%H:%M %Z}"


def trust(report: Report) -> Trust:
    """Each fault weighs as much as the people and the time that it touched."""
    whole, covered = report.total.sums(WHOLE_FRAME), report.covered
    if whole.missing:
        cause = CAUSES[whole.why_missing or NOT_WATCHING] if report.total.end else "nothing was watched in it"
        return Trust("poor", f"No figures for this period: {cause}.")
    each = {name: report.total.sums(index) for index, name in report.subjects()}
    seen = {name: sums for name, sums in each.items() if not sums.missing}
    unread = [name for name, sums in seen.items() if sums.faults]
    watched = min((covered.watched - covered.clashing) / covered.due, 1) if covered.due else 1
    due = "opening hours" if report.site.opening_hours else "time"
    facts = f"The camera watched {_percent(watched)} of the {due}"
    read = 1.0
    if people := sum(sums.passers for sums in seen.values()):
        read = 1 - sum(sums.unread for sums in seen.values()) / people
        facts += f", and could read the direction of {_percent(read)} of the people"
    doubts = []
    if unread:
        looks = "who looked" if report.of_kind("target") else "which way people faced"
        doubts.append(
            f"{looks} cannot be told" + (f" at {', '.join(unread)}" if len(unread) < len(seen) else "")
        )
    doubts += ["the share who looked is rough"] * (
        not unread and 1 - read > MOST_UNREAD and bool(report.of_kind("target"))
    )
    doubts += ["different views are added together"] * ("view" in report.changes())
    doubts += ["the hours cannot be trusted, as footage overlaps"] * whole.clashes
    doubts += ["the counts leave out the time that was missed"] * (watched < 1 - MOST_LOST)
    if not doubts:
        return Trust("good", f"These figures can be trusted. {facts}.")
    level = "poor" if unread and len(unread) == len(seen) and report.of_kind("target") else "caution"
    opening = "People are counted, but" if unread else "Read with care:"
    return Trust(level, f"{opening} {'; '.join(doubts)}. {facts}.")


def notes(report: Report) -> list[str]:
    """What a reader must know about the period as a whole."""
    whole, undated = report.total.sums(WHOLE_FRAME), report.undated.sums(WHOLE_FRAME).watched
    lines = [
        f"Missing because {CAUSES[cause]}: {duration(seconds)}."
        for cause, seconds in report.covered.lost.items()
        if seconds >= min(LEAST_NOTED, max(MOST_LOST * report.covered.due, 1))
    ]
    if whole.missing:
        lines = [trust(report).statement]
    if "view" in report.changes():
        sources = list(dict.fromkeys(view.source for view in report.views.values()))
        named = ", ".join(sources[:MOST_VIEWS_NAMED]) + ", ..." * (len(sources) > MOST_VIEWS_NAMED)
        lines.append(
            f"This mixes different views ({named}), though zones and lines fit only one. "
            "Report on each source, or each period, alone."
        )
    if "model" in report.changes():
        lines.append("The model changed in this period, which may move the share who looked.")
    if whole.clashing:
        lines.append(
            f"Different footage claims the same time, for {duration(whole.clashing)}. All of it is counted, "
            "but its hours cannot be trusted. Run those files again with `--redo --start T`, or give each "
            "camera its own log."
        )
    if whole.staff:
        lines.append(f"Left out as staff: {whole.staff:,.0f}.")
    if undated:
        where = "in the totals, but in no hour or day" if report.period.is_open else "left out"
        lines.append(f"The device's clock was not set for {duration(undated)}. That time is {where}.")
    if report.baseline:
        lines += [f"In the earlier period: {_lower(note)}" for note in notes(report.baseline)]
    return lines


def warnings(report: Report, subject: int) -> list[str]:
    """Why a target's looks are withheld. An hour's own faults stay in that hour's row."""
    faults = report.total.sums(subject).faults
    earlier = report.baseline.total.sums(subject).faults if report.baseline else []
    return [
        *(f"{FAULTS[flag][0].capitalize()}. {FAULTS[flag][1]}" for flag in faults),
        *(f"In the earlier period, {FAULTS[flag][0]}." for flag in earlier if flag not in faults),
    ]


def summary(report: Report, subject: int) -> Summary:
    sums, is_target = report.total.sums(subject), report.names[subject].kind == "target"
    looked, interval = share_cells(sums, 0) if is_target else (UNKNOWN, "")
    measure, change = next(iter(report.comparison(subject).items()), ("", None))
    _, _, amount, spread, verdict = change_cells(measure, change) if change else ("",) * 5
    caveats = [remarks(sums), *(f"{kind} changed" for kind in report.changes())]
    return Summary(
        count(sums, sums.passers),
        looked,
        interval,
        sums.conversion if interval else None,
        verdict,
        f"{amount} ({spread})" if spread else amount,
        REASONS[change.reason] if change and change.reason else "",
        list(filter(None, caveats)),
    )


def _percent(part: float) -> str:
    """Never 100% for less."""
    return f"{int(100 * part + 0.05)}%"


def _lower(sentence: str) -> str:
    return sentence[0].lower() + sentence[1:]
