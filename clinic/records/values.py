"""Stored rows as `ml.exams` values."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from typing import Any

import numpy as np

from clinic.records.models import Exam, ExamImage, Eye, Treatment
from ml import codec, exams

OPTICS = {"axial_length": "axial_length_mm", "refraction": "refraction_d"}


def value_of(exam: Exam, *, pixels: bool = False) -> Any:
    """The exam as its `ml.exams` type, with `key` the row's id. Reads `exam.eye.patient`."""
    age = exam.eye.patient.age_on(exam.date)
    changes: dict[str, Any] = {
        "key": exam.pk,
        "eye": exam.eye.side,
        "date": exam.date,
        "time": exam.time,
        "age": exam.stated_age if age is None else age,
        "excluded": exam.excluded,
    }
    if exam.crop:
        changes["crop"] = tuple(exam.crop)
    if pixels and (image := ExamImage.objects.filter(exam=exam).first()):
        from PIL import Image

        changes["pixels"] = np.array(Image.open(BytesIO(image.png)))
    return replace(codec.decode(exam.payload, exams.EXAM_TYPES[exam.kind]), **changes)


def values_of(eye: Eye, *kinds: str, pixels: bool = False) -> list[Any]:
    """The eye's exams of these kinds, oldest first."""
    values = [value_of(exam, pixels=pixels) for exam in eye.exams.all() if exam.kind in kinds]
    if not any(value.kind == "rnfl" for value in values):
        return values
    # A long or myopic eye makes the norms doubtful, whether the device or the clinic measured it.
    typed = dict(eye.measurements.filter(kind__in=OPTICS).values_list("kind", "value"))
    known = {OPTICS[kind]: value for kind, value in typed.items()}
    return [
        replace(v, **{name: known[name] for name in known if getattr(v, name) is None})
        if v.kind == "rnfl"
        else v
        for v in values
    ]


def _treatment_changes(eye: Eye) -> Iterator[tuple[dt.date, str]]:
    for treatment in eye.treatments.all():
        yield treatment.date, treatment.name
        if treatment.stopped:
            yield treatment.stopped, f"stopping {treatment.name}"


def record_of(eye: Eye) -> exams.EyeRecord:
    values = values_of(eye, *exams.ANALYSED_KINDS)
    operations = [t for t in eye.treatments.all() if t.kind == Treatment.Kind.OPERATION and not t.reviewed]
    return exams.EyeRecord(
        fields=tuple(value for value in values if value.kind == "field"),
        scans=tuple(value for value in values if value.kind == "rnfl"),
        macula_scans=tuple(value for value in values if value.kind == "macula"),
        baselines=tuple(baseline.date for baseline in eye.baselines.all()),
        unreviewed_operations=tuple(operation.date for operation in operations),
        other_disease=eye.other_disease,
        treatment_changes=tuple(_treatment_changes(eye)),
        pressures=tuple((m.date, m.value) for m in eye.measurements.all() if m.kind == "pressure"),
    )
