"""What the diagnostic models share: their labels, their cautions and the first checks of a picture."""

import datetime as dt
from collections.abc import Iterable
from typing import ClassVar, TypeVar

import numpy as np
from PIL import Image

from ml.exams import Exam, Picture
from ml.models.contract import CannotTell, Case, Eye, Label, Model, Options
from ml.oct import norms

E = TypeVar("E", bound=Exam)

PICTURE_NAMES: dict[str, str] = {
    "rnfl_thickness": "RNFL thickness map",
    "rnfl_deviation": "RNFL deviation map",
    "gcipl_thickness": "GCIPL thickness map",
    "gcipl_deviation": "GCIPL deviation map",
    "bmo_overview": "BMO overview",
    "disc_photo": "colour photograph",
}
# How far a crop reaches from the disc's centre, in disc radii.
CROP_RADII: dict[str, float] = {"disc_photo": 1.35, "bmo_overview": 1.85}
MIN_SIDE = 64  # pixels, of a picture or of a person's crop


def in_order(exams: Iterable[E]) -> list[E]:
    return sorted(exams, key=lambda exam: (exam.date, exam.time or dt.time(), exam.key or 0))


def image_of(exam: Exam) -> Image.Image:
    if not isinstance(exam, Picture) or exam.pixels is None:
        raise CannotTell("This is not a picture.")
    if min(exam.pixels.shape[:2]) < MIN_SIDE:
        raise CannotTell(f"The picture is too small: it needs at least {MIN_SIDE} pixels each way.")
    return Image.fromarray(exam.pixels)


def crop_problem(crop: tuple[int, int, int, int], width: int, height: int) -> str:
    left, top, right, bottom = crop
    if left < 0 or top < 0 or right > width or bottom > height:
        return "The crop reaches beyond the picture."
    if min(right - left, bottom - top) < MIN_SIDE:
        return f"The crop is too small: it needs at least {MIN_SIDE} pixels each way."
    return ""


def chosen_crop(exam: Exam, image: Image.Image) -> tuple[int, int, int, int] | None:
    """A person's box round the disc, if they drew one."""
    crop = getattr(exam, "crop", None)
    if crop and (problem := crop_problem(crop, *image.size)):
        raise CannotTell(problem)
    return crop


def mirrored(pixels: np.ndarray, exam: Exam) -> np.ndarray:
    """Turn a picture from the device's layout to a right eye's, or back."""
    return np.ascontiguousarray(pixels[:, ::-1] if exam.eye == "OS" else pixels)


class DiagnosticModel(Model):
    question = "diagnosis"
    classes = ("Healthy", "Glaucoma")
    kinds: ClassVar[tuple[str, ...]] = ("picture",)
    needs_pixels: ClassVar[bool] = True

    def cases(self, eye: Eye, options: Options) -> list[Case]:
        pictures = [
            e for e in eye.exams if isinstance(e, Picture) and e.shows in self.shows and not e.excluded
        ]
        return [self.case_of(eye, picture) for picture in in_order(pictures)]

    @staticmethod
    def case_of(eye: Eye, exam: Exam, *others: Exam) -> Case:
        return Case(
            exam=exam, others=others, axial_length_mm=eye.axial_length_mm, refraction_d=eye.refraction_d
        )

    def target(self, case: Case, label: Label) -> bool | None:
        """Glaucoma of any kind against normal; a suspect is neither."""
        if label.until is not None and case.exam.date > label.until:
            return None
        return {"normal": False, "ntg": True, "glaucoma": True}.get(label.answer)

    def cautions(self, case: Case) -> tuple[str, ...]:
        return norms.cautions(case.exam.age, case.axial_length_mm, case.refraction_d)

    def subgroups(self, case: Case) -> dict[str, float | str]:
        return {} if case.axial_length_mm is None else {"Axial length, mm": case.axial_length_mm}
