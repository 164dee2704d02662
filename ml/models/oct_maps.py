"""Glaucoma from RNFL and GCIPL thickness and deviation maps."""

from collections.abc import Sequence
from itertools import groupby
from typing import cast

import numpy as np

from ml.exams import Exam, Picture, PictureKind
from ml.models.cards import Weights
from ml.models.contract import CannotTell, Case, Explanation, Eye, Inputs, Options
from ml.models.diagnostic import PICTURE_NAMES, DiagnosticModel, image_of, in_order, mirrored
from ml.models.map_checks import SIZE, checked_map
from ml.models.map_inputs import ANY, INPUT_SETS, MAPS, maps_read

AXIAL_LENGTHS_MM = (18, 38)


def pictures_of(case: Case) -> dict[PictureKind, Picture]:
    return {exam.shows: exam for exam in (case.exam, *case.others) if isinstance(exam, Picture)}


class OctMaps(DiagnosticModel):
    name = "oct-maps"
    title = "OCT map network"
    shows = MAPS
    needs_side = True
    batch_size = 8
    choices = {"maps": (ANY, *INPUT_SETS), "axial_length": ("without", "with"), "width": ("full", "narrow")}

    def cases(self, eye: Eye, options: Options) -> list[Case]:
        """A case for each day's maps together; of two of one kind, the later.

        The score is stored against the day's first kind of map even if the network does not read that one, so
        that versions with different inputs can be compared visit by visit.
        """
        pictures = [e for e in eye.exams if isinstance(e, Picture) and e.shows in MAPS and not e.excluded]
        cases, read = [], maps_read(options)
        for _, of_day in groupby(in_order(pictures), lambda picture: picture.date):
            day = {picture.shows: picture for picture in of_day}
            first, *rest = (day[kind] for kind in MAPS if kind in day)
            if day.keys() & read:
                cases.append(self.case_of(eye, first, *(other for other in rest if other.shows in read)))
        return cases

    def cases_of_files(self, exams: Sequence[Exam], options: Options) -> list[Case | None]:
        """A case for each file or, if the network needs a stack of maps, for each run of that many files."""
        size = 1 if options.get("maps", ANY) == ANY else len(maps_read(options))
        return [
            None if place % size else Case(exam=exam, others=tuple(exams[place + 1 : place + size]))
            for place, exam in enumerate(exams)
        ]

    def prepare(self, case: Case, options: Options) -> Inputs:
        """The maps as a right eye's, (maps, 176, 176, 3) and black where absent; and the axial length."""
        pictures, read = pictures_of(case), maps_read(options)
        missing = [PICTURE_NAMES[kind] for kind in read if kind not in pictures]
        if len(missing) == len(read) or (missing and options.get("maps", ANY) != ANY):
            raise CannotTell(f"This network needs the same day's {', '.join(missing)}.")
        if len({picture.eye for picture in pictures.values()}) > 1:
            raise CannotTell("The maps are not all of the same eye.")
        stack = np.zeros((len(read), SIZE, SIZE, 3), np.uint8)
        for place, kind in enumerate(read):
            if picture := pictures.get(kind):
                stack[place] = mirrored(checked_map(image_of(picture), kind), picture)
        if options.get("axial_length") != "with":
            return (stack,)
        if (
            case.axial_length_mm is None
            or not AXIAL_LENGTHS_MM[0] <= case.axial_length_mm <= AXIAL_LENGTHS_MM[1]
        ):
            raise CannotTell("This network needs the eye's axial length, between 18 and 38 mm.")
        return stack, np.array(case.axial_length_mm, np.float32)

    def baselines(self, case: Case, options: Options) -> dict[str, float]:
        """What a glance gives: how blue a thickness map is, and how red a deviation map."""
        found = {}
        for kind, picture in pictures_of(case).items():
            if kind not in maps_read(options):
                continue
            red, green, blue = np.moveaxis(cast(np.ndarray, picture.pixels)[::2, ::2].astype(int), 2, 0)
            colour, share = ("Blue", blue > green + 40) if "thickness" in kind else ("Red", red > green + 100)
            found[f"{colour} area of the {PICTURE_NAMES[kind]}"] = float(share.mean())
        return found

    def probabilities(self, weights: Weights, inputs: Inputs) -> np.ndarray:
        from ml.models.device import run_network
        from ml.models.map_network import build

        return run_network(weights, build, inputs)

    def explain(self, weights: Weights, case: Case) -> Explanation:
        """For each map, by its kind, a Grad-CAM from 0 to 1 laid out as the device drew that map."""
        from ml.models.map_network import grad_cams

        pictures, read = pictures_of(case), maps_read(weights.card.options)
        places = [place for place, kind in enumerate(read) if kind in pictures]
        cams, alone = grad_cams(weights, self.prepare(case, weights.card.options), places)
        found: Explanation = {read[p]: mirrored(cam, case.exam) for p, cam in zip(places, cams, strict=True)}
        return found | {f"{read[p]}_score": np.array(s) for p, s in zip(places, alone, strict=False)}
