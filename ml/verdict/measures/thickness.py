"""Any layer that OCT measures, as a series of the verdict."""

import datetime as dt
from collections.abc import Sequence

import numpy as np

from ml.verdict.measures.protocol import Measure, MeasuredSeries
from ml.verdict.permutation import Test
from ml.verdict.place import Place, thickness_place
from ml.verdict.rates import thickness_rate
from ml.verdict.repeated_drop import repeated_drop
from ml.verdict.results import Alert, Drop, Rate
from ml.verdict.ruling_out import thinning_ruled_out
from ml.verdict.thickness import Thickness
from ml.verdict.thickness_change import thickness_test
from ml.verdict.thickness_drop import references, thickness_drop
from ml.verdict.thickness_odds import thickness_odds
from ml.verdict.wording import count_of


class ThicknessSeries(MeasuredSeries):
    def __init__(self, measure: Measure, thickness: Thickness) -> None:
        self.thickness = thickness
        self.measure = measure
        self.label = thickness.label
        self.exams = [scan.exam for scan in thickness.scans]
        self.current = thickness.current
        self.at_floor = thickness.at_floor

    def rate(self, start: dt.date = dt.date.min, end: dt.date = dt.date.max) -> Rate | None:
        return thickness_rate(self.thickness, "g", start, end)

    def test_change(self) -> Test | None:
        return thickness_test(self.thickness)

    def find_drop(self) -> Drop | None:
        return thickness_drop(self.thickness)

    def why_uncompared(self) -> str:
        *before, newest = (*self.thickness.earlier, *self.thickness.scans)
        return "" if references(newest, before) else "No earlier scan can be compared with it."

    def odds(self, tests: int) -> np.ndarray:
        return thickness_odds(self.thickness, tests)

    def repeated_drop(self) -> str:
        thickness, layer = self.thickness, self.thickness.layer
        names = {"g": "average", **layer.region_names}
        large = {
            f"The {names[region]} {layer.title}": layer.drop_um.of(region) for region in thickness.regions
        }
        scans = np.flatnonzero(thickness.groups == thickness.groups[-1])  # devices disagree
        um = thickness.um[scans] - np.outer(thickness.years[scans], thickness.ageing_um)
        return repeated_drop([self.dates[scan] for scan in scans], um, large, "µm", "scan")

    def place(self, warnings: Sequence[Alert]) -> Place:
        return thickness_place(self.thickness)

    def why_loss_is_possible(self, established: bool, newest: dt.date) -> str:
        if not established:
            return ""
        if np.count_nonzero(self.thickness.groups == self.thickness.groups[-1]) == 1:
            return "There are no fields, and the newest scan is the first on its device."
        if not thinning_ruled_out(self.thickness):
            return "There are no fields, and the scans do not yet rule out thinning beyond ageing."
        return ""

    def counted(self) -> str:
        return count_of(len(self.dates), f"{self.label} scan")

    def qualifiers(self) -> list[str]:
        changed = (
            f"The device or circle of the {self.thickness.layer.title} scans changed. Each has its own "
            "offset, so a small loss at the changeover cannot be seen."
        )
        return [changed, *super().qualifiers()] if self.thickness.groups.any() else super().qualifiers()
