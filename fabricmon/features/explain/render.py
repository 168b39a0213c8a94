"""Show an explanation as a few lines to paste, or as a page with charts."""

from collections.abc import Iterator

from markupsafe import Markup

from fabricmon.features.explain.answer import Explanation, TrafficPoint
from fabricmon.features.explain.logs import LogExplanation
from fabricmon.web.charts import axis_top, line_chart
from fabricmon.web.pages import render_page
from fabricmon.web.terminal import Line, Styled

MAX_SUSPECT_LINES, MAX_TIMELINE_LINES, MAX_HOSTS_LENGTH = 3, 12, 120
MAX_RAIL_LINES = 16
_STYLES = {"implicated": "bold red", "clear": "bold green", "unknown": "bold yellow"}


def title(answer: Explanation) -> str:
    hosts = (
        answer.hosts
        if len(answer.hosts) <= MAX_HOSTS_LENGTH
        else f"{answer.hosts[:MAX_HOSTS_LENGTH]}..."
    )
    window = f", {_when(answer.from_)} to {_when(answer.to)} UTC" if answer.from_ else ""
    if not (job := answer.job):
        return (f"Hosts {hosts}" if hosts else "A job's log") + window
    facts = ", ".join(filter(None, (job.name, job.tenant, job.outcome)))
    return f"Job {job.id}{f' ({facts})' if facts else ''} on {hosts}{window}"


def text_lines(answer: Explanation) -> Iterator[Line]:
    yield Line(title(answer))
    reason = answer.summary.removeprefix(f"The network is {answer.verdict}. ")
    yield Line(Styled(f"{answer.verdict.upper()}: ", _STYLES[answer.verdict]), reason)
    is_one_day = (answer.from_ or "")[:10] == (answer.to or "")[:10]
    clock = _clock if is_one_day else _day_and_clock
    suspects = [
        (clock(each.at), each.reason + (f" Alert {each.alert}." if each.alert else ""))
        for each in answer.suspects[: MAX_SUSPECT_LINES * (answer.coverage > 0)]
    ]
    timeline = [(clock(each.at), each.text) for each in answer.timeline]
    if (more := len(timeline) - MAX_TIMELINE_LINES) > 0:
        timeline[1 : more + 2] = [("", f"({more + 1} more are in --format json and html)")]
    sections = {
        "Suspects": suspects,
        "Timeline": timeline if len(timeline) > 1 else [],
        "In the log": [("", text) for text in _from_log(answer)],
        "Not watched": [("", text) for text in answer.missing],
        "Notes": [("", text) for text in answer.notes],
    }
    for heading, rows in sections.items():
        if rows:
            yield Line(Styled(f"{heading}:", "bold"))
            yield from (Line(f"  {time}  " if time else "  ", text) for time, text in rows)


def _from_log(answer: Explanation) -> list[str]:
    """Return where the first error stands, and the next steps."""
    if not isinstance(answer, LogExplanation):
        return []
    error, steps = answer.first_error, [cause.next_step for cause in answer.other_causes]
    where = [f"{error.file}:{error.line}: {error.text}"] if error else []
    steps += [error.next_step] if error and not answer.other_causes else []
    return where + [f"Next: {step}" for step in steps]


def page(answer: Explanation) -> str:
    return render_page(
        "features/explain/templates/explanation.html",
        answer=answer,
        title=title(answer),
        charts=list(_charts(answer.traffic)),
        from_log=_from_log(answer),
        when=_when,
    )


def _charts(points: list[TrafficPoint]) -> Iterator[Markup]:
    if not points:
        return
    same_day = points[0].at[:10] == points[-1].at[:10]
    labels = [point.at[11 if same_day else 5 : 16].replace("T", " ") for point in points]
    total = {"all NICs": [8 * point.bytes_per_second for point in points]}
    rails = {
        f"rail {rail}": [8 * point.rails[rail] for point in points]
        for rail in list(points[0].rails)[:MAX_RAIL_LINES]
    }
    held = {"the worst NIC": [100 * point.held_back for point in points]}
    for caption, series in (
        ("Traffic, b/s", total),
        ("By rail, b/s", rails),
        ("Time held back, %", held),
    ):
        if any(map(any, series.values())):
            top = axis_top(value for values in series.values() for value in values)
            yield line_chart(caption, labels, series, top)


def _when(time: str | None) -> str:
    return (time or "")[:19].replace("T", " ")


def _clock(time: str | None) -> str:
    return f"{time[11:19]}Z" if time else ""


def _day_and_clock(time: str | None) -> str:
    return f"{_when(time)}Z" if time else ""
