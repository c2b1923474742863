"""Pass rates as SVG. Every part has a `tg-` class, so a page's own stylesheet can theme it."""

import math
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from html import escape

from tracegrade.core.formats import moment
from tracegrade.features.monitoring.history import History, Point

WIDTH, HEIGHT = 800, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, WIDTH - 16, 28, HEIGHT - 24
_RATE_STEPS = (1, 2, 5, 10, 25)  # percentage points
_TIME_STEPS = (1, 5, 15, 30, 60, 180, 360, 720, 1440, 2880, 10080)  # minutes
_MAX_TICKS = 7

STYLE = """
.tg-chart text { font: 11px sans-serif; fill: #57606a }
.tg-chart .tg-title { font-size: 13px; font-weight: 600; fill: #1f2328 }
.tg-grid { stroke: #d8dee4 }
.tg-band { fill: #0969da; fill-opacity: .15 }
.tg-rate { fill: none; stroke: #0969da; stroke-width: 1.5; stroke-linejoin: round }
.tg-target { stroke: #57606a; stroke-dasharray: 5 3 }
.tg-version { stroke: #8250df; stroke-dasharray: 2 2 }
.tg-incident { fill: #cf222e; fill-opacity: .12 }
.tg-incident.tg-missing, .tg-incident.tg-judge_drift { fill: #9a6700 }
.tg-fired { stroke: #cf222e }
"""


class _Scale:
    def __init__(self, history: History) -> None:
        self._start, self._end = history.start, history.end
        lows = [point.interval[0] for point in history.points if point.interval]
        lowest = min([*(lows or [0.0]), history.objective or 1.0, 0.99])
        self.rate_step = next(step for step in _RATE_STEPS if 1 - lowest <= step / 20)
        self.floor = math.floor(lowest * 100 / self.rate_step) * self.rate_step

    def x(self, time: datetime) -> float:
        share = (time - self._start) / (self._end - self._start)
        return round(_LEFT + min(max(share, 0.0), 1.0) * (_RIGHT - _LEFT), 1)

    def y(self, rate: float) -> float:
        return round(_TOP + (1 - rate) * 100 / (100 - self.floor) * (_BOTTOM - _TOP), 1)


def chart(history: History, placement: str = "", link: Callable[[Point], str] | None = None) -> str:
    """An `<svg>` element with no style of its own: see STYLE. `link` gives each point an address."""
    scale, title = _Scale(history), escape(f"{history.monitor} / {history.grader}")
    parts = [
        f'<svg class="tg-chart" {placement} viewBox="0 0 {WIDTH} {HEIGHT}"',
        f'role="img" aria-label="Pass rate of {title}">',
        f'<text class="tg-title" x="{_LEFT}" y="16">{title}</text>',
        f'<text x="{_RIGHT}" y="16" text-anchor="end">pass rate and 95% interval; times in UTC</text>',
        *_axes(history, scale),
        *_incidents(history, scale),
        *_rates(history, scale),
    ]
    if history.objective is not None:
        parts.append(_across("tg-target", scale.y(history.objective)))
    if link:
        parts += _links(history, scale, link)
    return "\n".join([*parts, "</svg>"])


def chart_file(histories: Sequence[History]) -> str:
    """A document of its own, with one chart under another."""
    height = HEIGHT * len(histories)
    charts = (
        chart(history, f'y="{HEIGHT * row}" width="{WIDTH}" height="{HEIGHT}"')
        for row, history in enumerate(histories)
    )
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}">'
    paper = '<rect width="100%" height="100%" fill="white"/>'
    return "\n".join([head, f"<style>{STYLE}</style>", paper, *charts, "</svg>\n"])


def _axes(history: History, scale: _Scale) -> Iterator[str]:
    for percent in range(scale.floor, 101, scale.rate_step):
        y = scale.y(percent / 100)
        yield _across("tg-grid", y)
        yield f'<text x="{_LEFT - 6}" y="{y}" dy="4" text-anchor="end">{percent}%</text>'
    minutes = (history.end - history.start) / timedelta(minutes=1)
    weeks = math.ceil(minutes / _MAX_TICKS / _TIME_STEPS[-1])
    step = next((step for step in _TIME_STEPS if minutes <= step * _MAX_TICKS), weeks * _TIME_STEPS[-1])
    tick = history.start + timedelta(seconds=-history.start.timestamp() % (step * 60))
    while tick < history.end:
        label = f"{tick:%H:%M}" if tick.hour or tick.minute else f"{tick:%b %d}"
        place = f'x="{scale.x(tick)}" y="{_BOTTOM + 16}" text-anchor="middle"'
        yield f'<text {place} data-tick-time="{tick.isoformat()}">{label}</text>'
        tick += timedelta(minutes=step)


def _incidents(history: History, scale: _Scale) -> Iterator[str]:
    rows = {kind: row for row, kind in enumerate(sorted({i.kind for i in history.incidents}))}
    for incident in history.incidents:
        left, right = scale.x(incident.started_at), scale.x(incident.resolved_at or history.end)
        note = f"<title>{incident.kind}, fired {moment(incident.fired_at)}</title>"
        box = f'x="{left}" y="{_TOP}" width="{max(right - left, 1):.1f}" height="{_BOTTOM - _TOP}"'
        yield f'<rect class="tg-incident tg-{incident.kind}" {box}>{note}</rect>'
        place = f'x="{left - 4}" text-anchor="end"' if left > WIDTH / 2 else f'x="{left + 4}"'
        yield f'<text {place} y="{_BOTTOM - 6 - 17 * rows[incident.kind]}">{incident.kind}</text>'
        if incident.fired_at >= history.start:
            yield _down("tg-fired", scale.x(incident.fired_at), note)


def _rates(history: History, scale: _Scale) -> Iterator[str]:
    """Steps, not slopes, and broken where there is no evidence: a line across a gap would invent some."""
    step = timedelta(seconds=history.step_seconds)
    versions: dict[str, list[Point]] = {}
    for point in history.points:
        versions.setdefault(point.grader_version, []).append(point)
    for number, (version, points) in enumerate(versions.items()):
        if number:
            yield _down("tg-version", scale.x(points[0].time), f"<title>version {version}</title>")
        band, line, reached = [], [], None
        for point in points:
            if point.pass_rate is not None and point.interval is not None:
                left, right = scale.x(point.time), scale.x(point.time + step)
                band.append(
                    f"M{left} {scale.y(point.interval[0])}H{right}V{scale.y(point.interval[1])}H{left}Z"
                )
                line.append(f"{'L' if left == reached else 'M'}{left} {scale.y(point.pass_rate)}H{right}")
                reached = right
        yield f'<path class="tg-band" d="{"".join(band)}"/><path class="tg-rate" d="{"".join(line)}"/>'


def _links(history: History, scale: _Scale, link: Callable[[Point], str]) -> Iterator[str]:
    """A column for each point. They are no tab stops: the counts below a chart lead to the same traces."""
    for point in history.points:
        left, right = scale.x(point.time), scale.x(point.time + timedelta(seconds=history.step_seconds))
        box = f'x="{left}" y="{_TOP}" width="{right - left:.1f}" height="{_BOTTOM - _TOP}"'
        note = f"{moment(point.time)}: {point.seen:,} seen, {point.failed:,} failed"
        column = f'<rect class="tg-point" {box}><title>{note}</title></rect>'
        yield f'<a href="{escape(link(point))}" tabindex="-1">{column}</a>'


def _across(kind: str, y: float) -> str:
    return f'<line class="{kind}" x1="{_LEFT}" x2="{_RIGHT}" y1="{y}" y2="{y}"/>'


def _down(kind: str, x: float, note: str) -> str:
    return f'<line class="{kind}" x1="{x}" x2="{x}" y1="{_TOP}" y2="{_BOTTOM}">{note}</line>'
