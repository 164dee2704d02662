"""Pictures and documents: placing them, and what a person takes from a page."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.intake.models import PLACED, Layout, Subject, Upload
from clinic.readers.contents import Richness
from clinic.records import corrections, originals
from clinic.records.corrections import Cannot
from clinic.records.filing import Filing, file_exams, file_versions, version_of
from clinic.records.locks import filing_lock
from clinic.records.models import Exam, Patient, Source
from ml import exams

SAME_LAYOUT = 0.8  # correlation of two pages' signatures
Box = Sequence[float]  # left, top, right, bottom, as fractions of the page


def values_in(upload: Upload, sides: list[Any], date: dt.date, shows: Any) -> list[exams.Exam]:
    """The exams that a loose file becomes. `shows` is a kind of picture, or "document"."""
    from clinic.readers import pictures

    if shows != "document":
        pixels = pictures.pixels(originals.read(upload.file))
        return [exams.Picture(eye=sides[0], date=date, shows=shows, pixels=pixels)]
    title = upload.loose["title"] if upload.loose["kind"] == "document" else "Scanned document"
    said: dict[str, Any] = {"title": title, "advice": upload.loose["advice"] or pictures.SCAN_ADVICE}
    return [exams.Document(eye=side, date=date, digest=upload.file.sha256, **said) for side in sides]


def place(upload: Upload, patient: Patient, values: list[exams.Exam], by: User | None) -> Exam:
    with filing_lock():
        patient = corrections.living(patient)
        if patient.birth_date and values[0].date < patient.birth_date:
            raise Cannot("That date is before the patient was born.")
        copies = list(Upload.objects.filter(original=upload.original, state=Upload.State.LOOSE))
        if upload not in copies:
            raise Cannot("Someone has already placed this file.")
        eyes, origin = corrections.eyes_of(patient), (Richness.NATIVE, upload.original, None, upload.pk)
        filed = file_exams([Filing(eyes[value.eye], value, *origin) for value in values], by_hand=True)
        for copy in copies:
            copy.subjects.all().delete()
            new = int(copy == upload and filed[0].new)
            copy.subjects.create(
                key=PLACED, state=Subject.State.FILED, patient=patient, by_hand=True, tests=1, new=new
            )
            copy.state, copy.dismissed, copy.loose["kind"] = Upload.State.READ, False, values[0].kind
            copy.save(update_fields=["state", "dismissed", "loose"])
        audit.record(by, "changed", f"{values[0].kind} placed", [patient.key], upload=upload.pk)
    return Exam.objects.get(pk=filed[0].exam_id)


def source_of(exam: Exam) -> Source | None:
    """The file that the exam's values were taken from: the richest, if it came in several."""
    best = (
        exam.versions.exclude(original=None)
        .order_by("-richness", "pk")
        .values_list("original", flat=True)
        .first()
    )
    return exam.sources.filter(**({"original": best} if best else {})).select_related("original").first()


def transcribe(document: Exam, values: Sequence[Any], by: User | None) -> None:
    """File values taken from a document. Typing the same test in again replaces the first attempt."""
    source = source_of(document)
    origin = (source.original, None, source.upload) if source else ()
    versions = [
        version_of(Filing(0, replace(v, transcribed=True), Richness.TRANSCRIBED, *origin)) for v in values
    ]
    with filing_lock():
        if not Exam.objects.filter(pk=document.pk, eye=document.eye_id).exists():
            raise Cannot("Someone has just moved or removed this document. Look at the record again.")
        patient = document.eye.patient
        for version, value in zip(versions, values, strict=True):
            version.eye_id = corrections.eyes_of(patient)[value.eye]
            version.identifier_id = source.identifier_id if source else None
        replacing = {
            (v.eye, v.date, v.kind, getattr(v, "pattern", "") or getattr(v, "shows", "")) for v in values
        }
        for earlier in corrections.taken_from(document):
            label = earlier.label if earlier.kind in ("field", "picture") else ""
            if (earlier.eye.side, earlier.date, earlier.kind, label) in replacing:
                corrections.remove_exam(earlier, by)
        filed = file_versions(versions, by_hand=True)
        audit.record(by, "changed", "transcription", [patient.key], exams=[one.exam_id for one in filed])


def signature(page: np.ndarray) -> dict[str, Any]:
    """What a page's layout is known by, too coarse to hold any text."""
    from PIL import Image

    small = Image.fromarray(page).convert("L").resize((16, 22), Image.Resampling.BOX)
    return {"shape": page.shape[0] / page.shape[1], "greys": np.asarray(small).ravel().tolist()}


def known_layout(page: np.ndarray) -> Layout | None:
    own = signature(page)
    likeness = {}
    for layout in Layout.objects.all():
        if abs(layout.signature["shape"] - own["shape"]) < 0.02:
            a, b = (np.array(one["greys"]) - np.mean(one["greys"]) for one in (own, layout.signature))
            likeness[layout] = a @ b / (np.linalg.norm(a) * np.linalg.norm(b) or 1)
    best = max(likeness, key=likeness.__getitem__, default=None)
    return best if best and likeness[best] >= SAME_LAYOUT else None


def cut_maps(document: Exam, page: np.ndarray, boxes: dict[str, Box], layout: str, by: User | None) -> None:
    """Files each box, named like "OD rnfl_thickness", as a picture, and remembers them for the layout."""
    height, width = page.shape[:2]
    maps = []
    for name, (left, top, right, bottom) in boxes.items():
        side, shows = name.split()
        pixels = page[
            round(top * height) : round(bottom * height), round(left * width) : round(right * width)
        ]
        maps.append(exams.Picture(eye=side, date=document.date, shows=shows, pixels=pixels))  # type: ignore[arg-type]
    transcribe(document, maps, by)
    Layout.objects.update_or_create(name=layout, defaults={"signature": signature(page), "boxes": boxes})
