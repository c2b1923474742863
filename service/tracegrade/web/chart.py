"""Pass rates, numbers and label shares as SVG. A page's own stylesheet can theme the parts by their `tg-` classes."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime, timedelta
from html import escape

from tracegrade.core.formats import amount, moment
from tracegrade.features.monitoring.history import History, Point

WIDTH, HEIGHT = 800, 240
_LEFT, _RIGHT, _TOP, _BOTTOM = 48, WIDTH - 16, 28, HEIGHT - 24
_RATE_STEPS = (1, 2, 5, 10, 25)  # percentage points
_TIME_STEPS = (1, 5, 15, 30, 60, 180, 360, 720, 1440, 2880, 10080)  # minutes
_MAX_TICKS = 7
_COLOURS = ("#2f81f7", "#d1810f", "#2da44e", "#a371f7", "#db61a2")  # each shows on light and on dark
_LEGEND_LENGTH = 14

_Lines = dict[str, list[tuple[Point, float]]]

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


def chart(
    history: History, placement: str = "", link: Callable[[Point], str] | None = None, measures: bool = False
) -> str:
    """An `<svg>` element with no style of its own: see STYLE. `link` gives each point an address.

    It shows numbers or labels if there is no pass rate, or if `measures` asks for them.
    """
    scale, title = _Scale(history), escape(f"{history.monitor} / {history.grader}")
    if (measures or any(not point.rated for point in history.points)) and (lines := _lines(history)):
        head = [
            f'<svg class="tg-chart" {placement} viewBox="0 0 {WIDTH} {HEIGHT}"',
            f'role="img" aria-label="Numbers or labels of {title}">',
            f'<text class="tg-title" x="{_LEFT}" y="16">{title}</text>',
        ]
        drawn = *_times(history, scale), *_incidents(history, scale), *_measures(history, lines, scale)
        return "\n".join([*head, *drawn, *(_links(history, scale, link) if link else ()), "</svg>"])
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
    yield from _times(history, scale)


def _times(history: History, scale: _Scale) -> Iterator[str]:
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


def _lines(history: History) -> _Lines:
    """The mean and quantiles, or the shares of the labels that shifted and of the commonest."""
    if numbers := [(point, point.values) for point in history.points if point.values]:
        return {
            name: [(point, getattr(values, name)) for point, values in numbers]
            for name in ("mean", "p50", "p95")
        }
    labelled = [(point, point.shares) for point in history.points if point.shares]
    totals: Counter[str] = Counter()
    for _, shares in labelled:
        totals.update(shares)
    shifted = [each.shift.name for each in history.incidents if each.shift and each.shift.of == "label"]
    names = dict.fromkeys(filter(None, [*shifted, *(name for name, _ in totals.most_common())]))
    return {
        name: [(point, shares.get(name, 0.0)) for point, shares in labelled]
        for name in list(names)[: len(_COLOURS)]
        if labelled
    }


def _measures(history: History, lines: _Lines, scale: _Scale) -> Iterator[str]:
    values = [0.0, *(value for line in lines.values() for _, value in line)]
    reach = max(values) - min(values) or 1.0
    unit = 10.0 ** math.floor(math.log10(reach / 5))
    unit *= next(step for step in (1, 2, 5, 10, 20) if reach <= 5 * step * unit)
    low = math.floor(min(values) / unit)
    high = max(low + 1, math.ceil(max(values) / unit))

    def y(value: float) -> float:
        return round(_TOP + (high - value / unit) / (high - low) * (_BOTTOM - _TOP), 1)

    are_numbers = any(point.values for point in history.points)
    for tick in (unit * number for number in range(low, high + 1)):
        label = amount(tick) if are_numbers else f"{tick:.0%}"
        yield _across("tg-grid", y(tick))
        yield f'<text x="{_LEFT - 6}" y="{y(tick)}" dy="4" text-anchor="end">{label}</text>'
    step, legend = timedelta(seconds=history.step_seconds), []
    for colour, (name, line) in zip(_COLOURS, lines.items(), strict=False):
        path, reached = [], None
        for point, value in line:
            left, right = scale.x(point.time), scale.x(point.time + step)
            path.append(f"{'L' if (left, point.grader_version) == reached else 'M'}{left} {y(value)}H{right}")
            reached = right, point.grader_version
        note = f"<title>{escape(name)}</title>"
        look = f'fill="none" stroke-width="1.5" stroke="{colour}"'
        yield f'<path class="tg-line" {look} d="{"".join(path)}">{note}</path>'
        legend.append(f'<tspan dx="10" fill="{colour}">●</tspan> {escape(name[:_LEGEND_LENGTH])}')
    yield f'<text x="{_RIGHT}" y="16" text-anchor="end">{"".join(legend)}</text>'


def _across(kind: str, y: float) -> str:
    return f'<line class="{kind}" x1="{_LEFT}" x2="{_RIGHT}" y1="{y}" y2="{y}"/>'


def _down(kind: str, x: float, note: str) -> str:
    return f'<line class="{kind}" x1="{x}" x2="{x}" y1="{_TOP}" y2="{_BOTTOM}">{note}</line>'
