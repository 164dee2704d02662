"""Fields, OCT, pressure and treatments on one time axis, as SVG that needs no script.

Both eyes share the axis and each panel's scale, so that equal slopes look equal.
"""

import datetime as dt
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe

from clinic.accounts.models import Clinic
from clinic.records.tags import day, number, signed
from ml.verdict.measures import MEASURES
from ml.verdict.results import Rate

WIDTH, LEFT, RIGHT = 620, 34, 612
AXIS_HEIGHT, TITLE_HEIGHT, LANE = 12, 15, 14
ROOM = 130  # the height that the panels share
INK, MUTED, GRID = "#16232e", "#55646f", "#e3e9ed"
# Title, colour, height, and the least span: a tighter scale would make noise look like change.
PANELS = {
    "MD": ("MD, dB", "#0b6b7a", 58, 6),
    "Mean sensitivity": ("Mean sensitivity, dB", "#0b6b7a", 44, 6),
    "RNFL": ("RNFL, µm", "#5b3a9e", 36, 20),
    "Pressure": ("Pressure, mmHg", "#8a5200", 36, 10),
}
SHAPES = (
    ("●", "m-3 0a3 3 0 1 0 6 0a3 3 0 1 0-6 0"),
    ("■", "m-2.7-2.7h5.4v5.4h-5.4z"),
    ("◆", "m0-3.8l3.8 3.8l-3.8 3.8l-3.8-3.8z"),
    ("▲", "m0-3.6l3.5 6.4h-7z"),
)
EVENTS = {
    "drops": ("", 'stroke="#7ba7c7" stroke-dasharray="2 3"'),
    "laser": ("✱", 'stroke="#8797a2"'),
    "operation": ("✚", 'stroke="#8797a2"'),
    "baseline": ("⚑", f'stroke="{INK}" stroke-dasharray="6 3"'),
}
CROSS = "m-3-3l6 6m0-6l-6 6"


@dataclass(frozen=True)
class Point:
    date: dt.date
    value: float
    series: str
    url: str = ""
    note: str = ""
    left_out: bool = False


@dataclass
class Panel:
    points: list[Point] = field(default_factory=list)
    lines: list[list[tuple[dt.date, float]]] = field(default_factory=list)
    target: float | None = None
    nothing: str = "None on record"

    @property
    def values(self) -> list[float]:
        used = [point.value for point in self.points if not point.left_out]
        return (used or [point.value for point in self.points]) + ([self.target] if self.target else [])


@dataclass(frozen=True)
class Event:
    date: dt.date
    kind: str  # a key of EVENTS
    name: str
    stopped: dt.date | None = None


@dataclass(frozen=True)
class PeriodRates:
    """The rates between two changes of treatment. An open end is None."""

    start: dt.date | None
    end: dt.date | None
    rates: Sequence[Rate]


@dataclass(frozen=True)
class Timeline:
    """All that is drawn for one eye."""

    name: str
    panels: dict[str, Panel]  # one for each key of PANELS
    events: Sequence[Event]
    periods: Sequence[PeriodRates]


@dataclass(frozen=True)
class Axis:
    start: dt.date
    end: dt.date
    clinic: Clinic

    def x(self, date: dt.date) -> float:
        share = (date - self.start).days / (self.end - self.start).days
        return round(LEFT + (RIGHT - LEFT) * min(1, max(0, share)), 1)

    def ticks(self) -> Iterator[tuple[float, str]]:
        span = (self.end - self.start).days / 30.4
        step = next((months for months in (1, 3, 6, 12, 24, 60) if span / months <= 9), 120)
        for month in range(self.start.year * 12 // step * step, self.end.year * 12 + 12, step):
            if self.start <= (date := dt.date(month // 12, month % 12 + 1, 1)) <= self.end:
                yield self.x(date), f"{date:%Y}" if step >= 12 else f"{date:%b %Y}"


def _text(x: float, y: float, words: str, fill: str = MUTED, anchor: str = "start", more: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" fill="{fill}" text-anchor="{anchor}"{more}>{escape(words)}</text>'


def _heading(name: str, panel: Panel, names: list[str], top: float) -> Iterator[str]:
    title, colour, *_ = PANELS[name]
    key = [f"{SHAPES[i % 4][0]} {label}" if names[1:] else label for i, label in enumerate(names) if label]
    key += ["× left out"] * any(point.left_out for point in panel.points)
    key += [f"- - target {panel.target}"] * bool(panel.target)
    words = escape("    ".join(key)[:90])
    yield (
        f'<text y="{top + 11:g}" fill="{MUTED}"><tspan fill="{colour}" font-weight="700">{title}</tspan>'
        f'<tspan dx="12">{words}</tspan></text>'
    )


def _panel(name: str, panel: Panel, span: float, top: float, height: float, axis: Axis) -> Iterator[str]:
    colour = PANELS[name][1]
    names = list(dict.fromkeys(point.series for point in panel.points if not point.left_out))
    yield from _heading(name, panel, names, top)
    top += TITLE_HEIGHT
    if not panel.points:
        yield _text(WIDTH / 2, top + height / 2, panel.nothing, anchor="middle")
        return
    high = (max(panel.values) + min(panel.values) + span) / 2

    def y(value: float) -> float:
        return round(top + height * min(1, max(0, (high - value) / span)), 1)

    step = next((step for step in (2, 5, 10, 20, 50) if step * height / span >= 11.5), 100)
    for level in range(math.ceil((high - span) / step) * step, math.floor(high) + 1, step):
        yield f'<path d="M{LEFT} {y(level)}H{RIGHT}" stroke="{GRID}"/>'
        if top + 2 < y(level) < top + height - 2:
            yield _text(LEFT - 5, y(level) + 3.5, number(level, 0), anchor="end")
    if panel.target:
        yield f'<path d="M{LEFT} {y(panel.target)}H{RIGHT}" stroke="{colour}" stroke-dasharray="5 4"/>'
    for line in panel.lines:
        points = " ".join(f"{axis.x(date)},{y(value)}" for date, value in line)
        yield f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="1.5" opacity=".5"/>'
    for point in panel.points:
        shape = CROSS if point.left_out else SHAPES[names.index(point.series) % 4][1]
        paint = f'stroke="{MUTED}" stroke-width="1.6"' if point.left_out else f'fill="{colour}"'
        hint = ", ".join(filter(None, (number(point.value), point.series, point.note)))
        mark = (
            f'<path d="M{axis.x(point.date)} {y(point.value)}{shape}" {paint}>'
            f"<title>{day(point.date, axis.clinic)}: {escape(hint)}</title></path>"
        )
        yield f'<a href="{point.url}" tabindex="-1">{mark}</a>' if point.url else mark


def _period_rates(
    eye: Timeline, name: str, panel: Panel, top: float, height: float, axis: Axis
) -> Iterator[str]:
    """Each in the middle of its period: beside a treatment's rule it would seem to be that treatment's."""
    drawn = {point.series for point in panel.points}
    for period in eye.periods:
        rate = next((r for r in period.rates if r.series in drawn or MEASURES[r.measure].title == name), None)
        left, right = axis.x(period.start or axis.start), axis.x(period.end or axis.end)
        if rate and right - left > 70:
            halo = ' font-weight="700" stroke="#fff" stroke-width="3" paint-order="stroke"'
            # Falling lines leave the lower left and the upper right free.
            y = top + 8 if period.start else top + height - 2
            yield _text((left + right) / 2, y, f"{signed(rate.per_year)} {rate.unit}/y", INK, "middle", halo)


def _events(eye: Timeline, axis: Axis) -> tuple[str, list[tuple[float, float, str]], int]:
    """Each treatment and baseline in the first lane with room for it; their rules; the number of lanes."""
    lanes: list[float] = []
    rules, marks = [], ""
    for event in sorted(eye.events, key=lambda event: (event.kind != "drops", event.date)):
        date, kind, name, stopped = event.date, event.kind, event.name, event.stopped
        if (stopped or dt.date.max) < axis.start:
            continue
        symbol, stroke = EVENTS[kind]
        words = name if len(name) <= 36 else name[:35] + "…"
        words += f" ({date.year})" * (date < axis.start)
        x, width = axis.x(date), 5.8 * len(words) + 18
        end = max(x + 2, axis.x(stopped or axis.end)) if kind == "drops" else x + 6
        flipped = x + width > WIDTH  # then the name stands before its mark
        start, until = (x - width, end) if flipped else (x, max(end, x + width))
        lane = next((i for i, taken in enumerate(lanes) if taken <= start), len(lanes))
        lanes[lane : lane + 1] = [until]
        y, gap = AXIS_HEIGHT + LANE * lane, 8 if symbol else 3
        bar = f'<rect x="{x}" y="{y}" width="{end - x:.1f}" height="{LANE - 2}" rx="3" fill="#d5e8f5"/>'
        marks += (
            f"<g><title>{day(date, axis.clinic)}: {escape(name)} ({kind})</title>"
            + (_text(x, y + 10, symbol, INK, "middle") if symbol else bar)
            + _text(x - gap if flipped else x + gap, y + 9.7, words, INK, "end" if flipped else "start")
            + "</g>"
        )
        rules += [(x, y + LANE - 2.0, stroke)] * (date >= axis.start)
    return marks, rules, len(lanes)


def timeline_svgs(eyes: Sequence[Timeline], clinic: Clinic) -> list[SafeString]:
    """One self-contained SVG an eye; empty for an eye with nothing to draw."""
    panels = [eye.panels for eye in eyes]
    dates = [point.date for own in panels for panel in own.values() for point in panel.points]
    if not dates:
        return [mark_safe("") for _ in eyes]
    changes = [event.date for eye in eyes for event in eye.events]
    last = max(dates + changes)
    margin = dt.timedelta(max(45, (last - min(dates)).days // 50))
    axis = Axis(min(dates) - margin, last + margin, clinic)
    ticks = list(axis.ticks())
    years = "".join(_text(min(x, WIDTH - 3 * len(label)), 9, label, INK, "middle") for x, label in ticks)
    spans = {}
    for name, (*_, least) in PANELS.items():
        if ranges := [max(p[name].values) - min(p[name].values) for p in panels if p[name].points]:
            spans[name] = max(least, 1.25 * max(ranges))
    stretch = min(1.8, max(1, ROOM / sum(PANELS[name][2] for name in spans)))
    events = [_events(eye, axis) for eye in eyes]

    drawn = []
    for eye, own, (marks, rules, _) in zip(eyes, panels, events, strict=True):
        top, grid, body = AXIS_HEIGHT + LANE * max(lanes for *_, lanes in events), "", list[str]()
        for name, span in spans.items():
            height = round(stretch * PANELS[name][2])
            body += _panel(name, own[name], span, top, height, axis)
            body += _period_rates(eye, name, own[name], top + TITLE_HEIGHT, height, axis)
            grid += "".join(f"M{x} {top + TITLE_HEIGHT}v{height}" for x, _ in ticks)
            top += TITLE_HEIGHT + height
        lines = "".join(f'<path d="M{x} {y}V{top}" {stroke}/>' for x, y, stroke in rules)
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" class="timeline" viewBox="0 0 {WIDTH} {top + 5}" '
            f'role="group" aria-label="{eye.name} through time" font-size="11" '
            f'font-family="Helvetica, Arial, sans-serif"><path d="{grid}" stroke="{GRID}"/>'
            f"{years}{lines}{marks}{''.join(body)}</svg>"
        )
        drawn.append(mark_safe(svg if marks or any(panel.points for panel in own.values()) else ""))
    return drawn
