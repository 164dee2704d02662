"""What the diagnosis page shows of one eye: a panel for each model that has something to read."""

import datetime as dt
from dataclasses import dataclass
from typing import Any

import numpy as np
from django.urls import reverse

from clinic.accounts.models import User
from clinic.analysis import model_reports
from clinic.analysis.model_reports import ModelReport, ShownScore
from clinic.charts import overlays
from clinic.records.models import Exam, Eye
from clinic.review.models import HeatmapRating
from clinic.review.opinions import Opinion
from clinic.review.pages.diagnosis import crops, ratings
from ml.models.catalogue import get_model
from ml.models.contract import Explanation
from ml.models.diagnostic import CROP_RADII, MIN_SIDE, PICTURE_NAMES
from ml.models.oct_sectors import HEAD_NAMES, HEADS
from ml.oct import norms
from ml.oct.sectors import REGIONS

MODELS = ("disc-photo", "oct-sectors", "oct-maps", "bmo-disc")
SCALES = {
    "bmo-disc": ("Suspect", "Early normal-tension glaucoma"),
    "oct-sectors": ("Healthy", "Glaucoma or ocular hypertension"),
}
PLAIN_SCALE = ("Healthy", "Glaucoma")


@dataclass(frozen=True)
class Visit:
    """One thing that a model scored or would score. A picture that it did not read is a visit too."""

    exams: tuple[Exam, ...]
    score: ShownScore | None = None

    @property
    def key(self) -> int:
        return self.exams[0].pk

    @property
    def date(self) -> dt.date:
        return self.exams[0].date

    @property
    def explanation(self) -> Explanation:
        return (self.score and self.score.explanation) or {}


def _readable(eye: Eye) -> dict[str, list[Exam]]:
    """The eye's exams by the model that reads them."""
    exams = list(eye.exams.filter(kind__in=("rnfl", "picture")).defer("payload"))
    found = {}
    for model in map(get_model, MODELS):
        if own := [
            e for e in exams if e.kind in model.kinds and (e.kind != "picture" or e.label in model.shows)
        ]:
            found[model.name] = own
    return found


def _visits(report: ModelReport, exams: list[Exam]) -> list[Visit]:
    by_key = {exam.pk: exam for exam in exams}
    # An exam can be moved away between the two queries.
    scores = [score for score in report.scores if by_key.keys() >= {score.key, *score.others}]
    visits = [Visit(tuple(by_key.pop(key) for key in (s.key, *s.others)), s) for s in scores]
    unread: dict[object, list[Exam]] = {}
    for exam in by_key.values():
        if exam.kind == "picture":
            together = (exam.date, bool(exam.excluded)) if report.model.name == ratings.MODEL else exam.pk
            unread.setdefault(together, []).append(exam)
    visits += [Visit(tuple(of_visit)) for of_visit in unread.values()]
    return sorted(visits, key=lambda visit: (visit.date, visit.score is not None))


def _square(box: Any) -> dict[str, int]:
    left, top, right, bottom = map(int, box)
    return {"left": left, "top": top, "width": right - left, "height": bottom - top}


def _disc(visit: Visit) -> dict[str, Any]:
    exam, found = visit.exams[0], visit.explanation
    width, height = crops.size_of(exam)
    box = exam.crop or found.get("box")
    context: dict[str, Any] = {"exam": exam, "width": width, "height": height}
    context["crop"] = None if box is None else _square(box)
    context["close_up"] = _square(found.get("segments_box", found["box"])) if found else context["crop"]
    context["lime"] = found and overlays.lime(found["segments"], found["log_odds"])
    # The form starts from a square inside the picture; a model's own box may reach past its edge.
    start = context["crop"] or _square((width / 3, height / 3, width * 2 / 3, height * 2 / 3))
    side = min(start["width"], width, height)
    left, top = (int(np.clip(start[at], 0, room - side)) for at, room in (("left", width), ("top", height)))
    return context | {
        "start": {"left": left, "top": top, "side": side},
        "radii": CROP_RADII[exam.label],
        "least": MIN_SIDE,
    }


def _maps(visit: Visit, report: ModelReport, user: User) -> dict[str, Any]:
    found, version = visit.explanation, report.version.label
    rated = ratings.own_ratings(user, version, visit.score.digest) if visit.score else {}
    whole: Any = visit.score and visit.score.score.probability
    maps = [
        {
            "exam": exam,
            "name": PICTURE_NAMES[exam.label],
            "heat": exam.label in found
            and overlays.heat(found[exam.label], float(found.get(f"{exam.label}_score", whole))),
            "alone": float(found.get(f"{exam.label}_score", np.nan)),
            "rating": rated.get(exam.pk),
        }
        for exam in sorted(visit.exams, key=lambda exam: report.model.shows.index(exam.label))
    ]
    tally = ratings.tally(version, simulated=visit.exams[0].eye.patient.simulated)
    return {"maps": maps, "agreements": HeatmapRating.Agreement.choices, "tally": tally}


def _sectors(visit: Visit, report: ModelReport) -> dict[str, Any]:
    found, layers = visit.explanation, []
    for row, name in enumerate(("Rim width", "RNFL") if found else ()):
        if np.isfinite(found["log_odds"][row]).all():
            values = zip(found["um"][row], found["z"][row], found["log_odds"][row], strict=True)
            cells = [{"um": um, "z": z, "band": norms.band(z), "adds": adds} for um, z, adds in values]
            layers.append({"name": name, "cells": cells})
    # Quote the figure for the measurements that this eye has, which the explanation tells.
    read = tuple(np.isfinite(found["log_odds"][:, 0])) if found else ()
    inputs = [HEAD_NAMES[head] for head, needs in HEADS.items() if needs == read]
    figures = [f for f in report.showing.figures if f.measure.endswith(tuple(inputs)) or f.measure == "AUC"]
    regions = [region.upper() for region in REGIONS]
    return {"layers": layers, "regions": regions, "headline": figures[0] if figures else None}


def _panel(eye: Eye, name: str, exams: list[Exam], wanted: str | None, user: User) -> dict[str, Any]:
    report = model_reports.report(eye, name)
    visits = _visits(report, exams)
    panel: dict[str, Any] = {"report": report, "visits": visits[::-1], "scale": SCALES.get(name, PLAIN_SCALE)}
    panel["headline"] = next(iter(report.showing.figures), None)
    if not visits:
        return panel
    in_use = [visit for visit in visits if not visit.exams[0].excluded] or visits
    visit = next((v for v in visits if wanted in [str(exam.pk) for exam in v.exams]), in_use[-1])
    panel |= {"visit": visit, "is_earlier": visit.date < in_use[-1].date}
    if name == ratings.MODEL:
        return panel | _maps(visit, report, user) | {"template": "review/diagnosis/maps.html"}
    if name == "oct-sectors":
        return panel | _sectors(visit, report) | {"template": "review/diagnosis/sectors.html"}
    return panel | _disc(visit) | {"template": "review/diagnosis/disc.html"}


def context_for(eye: Eye, wanted: str | None, user: User) -> dict[str, Any]:
    """Each panel shows its latest visit, but for the one that holds the exam `wanted`."""
    panels = [_panel(eye, name, exams, wanted, user) for name, exams in _readable(eye).items()]
    return {"patient": eye.patient, "eye": eye, "panels": panels}


def opinions(eye: Eye, analysis: object) -> list[Opinion]:
    """Each model's latest answer, for the overview."""
    found = []
    for name in _readable(eye):
        report = model_reports.report(eye, name, explanations=False)
        if latest := report.latest:
            score, (low, high) = latest.score, SCALES.get(name, PLAIN_SCALE)
            text = f"Cannot tell. {score.reason}"
            if score.probability is not None:
                text = f"{score.probability:.2f}, from 0 ({low.lower()}) to 1 ({high.lower()})."
            notes = filter(None, [*score.cautions, report.showing.warning, *report.showing.notes])
            text = " ".join([f"{latest.date:%b %Y}: {text}", *notes])
            found.append(
                Opinion(report.model.title, text, url=f"{reverse('review:diagnosis', args=[eye.pk])}#{name}")
            )
    return found
