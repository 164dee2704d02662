"""The newest field and scan, held against those just before: one bad test barely moves a long, flat trend."""

from collections.abc import Iterator

import numpy as np

from ml.assessment.chart import Chart, Test, day, key_of
from ml.assessment.results import Finding
from ml.assessment.verdicts import WORSENING
from ml.exams import MaculaScan, RnflScan
from ml.fields.events import Events
from ml.fields.grids import blind_spot
from ml.fields.series import kind_of, positions
from ml.fields.sudden import LOOK_BACK
from ml.oct.sectors import scan_means

STEADY_DB = 22.0  # a point that always read so well does not scatter widely
FALLEN_DB, FALLEN_POINTS = 10.0, 3
PLUNGED_DB, PLUNGED_POINTS = 18.0, 2
NEIGHBOUR_STEPS = 1.5  # takes in the diagonals
DIP_DB = 2.5  # in mean sensitivity
UNFOLLOWED_DB, UNFOLLOWED_POINTS = 15.0, 5
WORSE_SHARE = 0.19  # ten of a 24-2's points, where chance gives about three
SWOLLEN_UM = {"rnfl": 15.0, "macula": 10.0}


def _comparable(chart: Chart, newest: Test) -> np.ndarray:
    """(fields, points): the sensitivities of the few fields of its kind that came just before it."""
    xy, kind, rows = newest.result.xy, kind_of(newest.field), []
    for test in reversed(chart.usable):
        alike = test.field.date < newest.field.date and kind_of(test.field) == kind
        if alike and xy is not None and (where := positions(test.field.xy, xy)) is not None:
            rows.append(test.field.db[where])
        if len(rows) == LOOK_BACK:
            break
    return np.array(rows)


def _largest_cluster(xy: np.ndarray, marked: np.ndarray) -> int:
    """The most marked points that lie next to one of them, with that one."""
    if (count := np.count_nonzero(marked)) < 2:
        return int(count)
    apart = np.linalg.norm(xy[marked][:, None] - xy, axis=2)
    steps = np.sort(apart, axis=1)[:, 1:2]
    return int((apart[:, marked] <= NEIGHBOUR_STEPS * steps).sum(axis=1).max())


def _new_loss(chart: Chart, newest: Test) -> Finding | None:
    xy, db, earlier = newest.result.xy, newest.result.sensitivity_db, _comparable(chart, newest)
    if xy is None or db is None or len(earlier) < 2:
        return None
    worst, date = earlier.min(axis=0), newest.field.date
    fall = np.where(worst >= STEADY_DB, worst - db, 0)
    said = {"tests": (newest.key,), "date": date}
    for least_db, least_points in ((FALLEN_DB, FALLEN_POINTS), (PLUNGED_DB, PLUNGED_POINTS)):
        if _largest_cluster(xy, fall >= least_db) >= least_points:
            text = (
                f"On {day(date)}, {np.count_nonzero(fall >= FALLEN_DB)} points that were seen well fell by "
                f"{FALLEN_DB:.0f} dB or more, the worst by {fall.max():.0f} dB."
            )
            action = "Look at the disc and retina there, and repeat the field."
            return chart.finding("new_scotoma", "review", "A new scotoma", text, action, **said)
    dip = float(earlier.clip(0).mean(axis=1).min() - db.clip(0).mean())
    if dip >= DIP_DB and chart.verdict and chart.verdict.state == "no_change":
        text = f"The field of {day(date)} is {dip:.1f} dB below each of the {len(earlier)} before it."
        return chart.finding("lower_field", "watch", "The newest field is lower", text, "Repeat it.", **said)
    return None


def _unfollowed_loss(chart: Chart, newest: Test) -> Finding | None:
    """Deep loss at points that no series follows, such as a 30-2's outer ring, beside seen ones."""
    field, xy, db = newest.field, newest.result.xy, newest.result.sensitivity_db
    if xy is None or db is None or field.pattern == "24-2C" or len(field.db) < len(xy) + UNFOLLOWED_POINTS:
        return None
    apart = np.linalg.norm(field.xy[:, None] - xy, axis=2)
    unfollowed = (apart.min(axis=1) > 0) & ~blind_spot(field.xy)
    lost = unfollowed & (db[apart.argmin(axis=1)] - field.db >= UNFOLLOWED_DB)
    before = [t.field for t in chart.usable if t.field.date < field.date and t.field.pattern == field.pattern]
    if before and len(before[-1].db) == len(field.db):
        lost &= before[-LOOK_BACK:][0].db - field.db >= FALLEN_DB
    if (count := int(lost.sum())) < UNFOLLOWED_POINTS:
        return None
    text = f"The field of {day(field.date)} has deep loss at {count} outer points that no trend follows."
    title, action = (
        "Loss at the edge of the field",
        "Look at the field, and rule out the lid and the lens rim.",
    )
    return chart.finding("outer_loss", "watch", title, text, action, tests=(newest.key,), date=field.date)


def _worse_points(chart: Chart, events: Events) -> Finding | None:
    """What the change map shows where the verdict has found no loss."""
    if not (events.visits and chart.verdict) or chart.verdict.state in WORSENING:
        return None
    visit = events.visits[-1]
    if not chart.is_recent(visit.date):
        return None
    said = {"tests": () if visit.key is None else (visit.key,), "date": visit.date}
    action = "Look at the change map, and repeat the field."
    if visit.alert == "likely":
        text = f"The same points of the {events.series} were below their baselines on three fields in a row."
        return chart.finding(
            "worse_points", "review", "Likely progression at some points", text, action, **said
        )
    worse = int(np.count_nonzero(visit.run))
    if chart.verdict.state == "no_change" and (
        visit.alert == "possible" or worse >= WORSE_SHARE * len(visit.run)
    ):
        twice = ", some for the second time in a row" if visit.alert == "possible" else ""
        text = (
            f"On {day(visit.date)}, {worse} points of the {events.series} were below their baselines{twice}."
        )
        return chart.finding("worse_points", "watch", "Points below their baselines", text, action, **said)
    return None


def _mean_um(scan: RnflScan | MaculaScan) -> float | None:
    if isinstance(scan, RnflScan):
        return scan_means(scan)[0].get("g")
    sectors = [um for name, um in scan.gcipl_um.items() if name != "min"]
    return scan.gcipl_um.get("g", sum(sectors) / len(sectors)) if sectors else None


def _swelling(chart: Chart, kind: str) -> Finding | None:
    """Nerve fibres do not grow back, so a thicker layer is swelling, a membrane or a false measurement."""
    scans = [
        exam
        for exam in chart.exams
        if isinstance(exam, RnflScan | MaculaScan)
        and exam.kind == kind
        and not (exam.excluded or exam.unusable)
    ]
    if not scans or not chart.is_recent((newest := scans[-1]).date) or (now := _mean_um(newest)) is None:
        return None
    before = [scan for scan in scans if scan.date < newest.date and scan.device == newest.device]
    thickest = max(filter(None, map(_mean_um, before[-LOOK_BACK:])), default=now)
    if now - thickest < SWOLLEN_UM[kind]:
        return None
    layer = "RNFL" if kind == "rnfl" else "GCIPL"
    text = f"The average {layer} rose from {thickest:.0f} to {now:.0f} µm on {day(newest.date)}."
    action = (
        "Look at the B-scan for swelling, a membrane or a faulty segmentation, and check whose scan it is."
    )
    said = {"tests": (key_of(newest),), "date": newest.date, "mark": newest.key}
    return chart.finding("oct_rise", "review", "Thickening on OCT", text, action, **said)


def _candidates(chart: Chart) -> Iterator[Finding | None]:
    for newest in chart.newest_maps:
        if not newest.result.left_out and chart.is_recent(newest.field.date):
            yield _new_loss(chart, newest)
            yield _unfollowed_loss(chart, newest)
    yield from (
        _worse_points(chart, events) for events in (chart.analysis.change_maps if chart.analysis else ())
    )
    yield from (_swelling(chart, kind) for kind in SWOLLEN_UM)


def findings(chart: Chart) -> list[Finding]:
    return [finding for finding in _candidates(chart) if finding] if chart.analysis else []
