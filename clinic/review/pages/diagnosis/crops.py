"""A person's box round the disc, which replaces the one that a model found."""

import struct

from django.db.models import BinaryField
from django.db.models.functions import Substr

from clinic.accounts.models import User
from clinic.records.editing import Conflict, editing
from clinic.records.models import Exam, ExamImage
from ml.models.diagnostic import crop_problem


def size_of(exam: Exam) -> tuple[int, int]:
    """Width and height, from the stored PNG's header alone."""
    header = Substr("png", 17, 8, output_field=BinaryField())
    return struct.unpack(">II", ExamImage.objects.values_list(header, flat=True).get(exam=exam))


def set_crop(exam: Exam, crop: tuple[int, int, int, int] | None, by: User | None) -> None:
    """Store a crop, or with None go back to the model's own. Either way the eye is scored again."""
    if crop and (problem := crop_problem(crop, *size_of(exam))):
        raise ValueError(problem)
    with editing(exam.eye, by, "crop corrected", exam=exam.pk) as eye:
        if not eye.exams.filter(pk=exam.pk).update(crop=crop):
            raise Conflict("Someone has moved or removed this picture meanwhile.")
