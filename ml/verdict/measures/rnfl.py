"""The nerve fibre layer round the disc as a measure."""

import datetime as dt
from collections.abc import Sequence

from ml.oct.analysis import OctSeries
from ml.verdict import looks
from ml.verdict.measures.protocol import Measure, MeasuredSeries, Sources
from ml.verdict.permutation import Test
from ml.verdict.place import Place, rnfl_place
from ml.verdict.rates import rnfl_label, rnfl_rate
from ml.verdict.results import Alert, Rate
from ml.verdict.rnfl_change import rnfl_test
from ml.verdict.ruling_out import thinning_ruled_out
from ml.verdict.wording import count_of


class RnflSeries(MeasuredSeries):
    def __init__(self, scans: OctSeries) -> None:
        self.scans = scans
        self.measure = RNFL
        self.label = rnfl_label(scans)
        self.dates = [scan.date for scan in scans.scans]
        self.current = scans.current
        self.at_floor = scans.at_floor

    def rate(self, start: dt.date = dt.date.min, end: dt.date = dt.date.max) -> Rate | None:
        return rnfl_rate(self.scans, "g", start, end)

    def test_change(self) -> Test | None:
        return rnfl_test(self.scans)

    def is_fast(self) -> bool:
        return self.evidence.rate is not None and self.evidence.rate.per_year <= looks.FAST_UM

    def place(self, warnings: Sequence[Alert]) -> Place:
        return rnfl_place(self.scans)

    def why_loss_is_possible(self, established: bool, newest: dt.date) -> str:
        if established and not thinning_ruled_out(self.scans):
            return "There are no fields, and the scans do not yet rule out thinning beyond ageing."
        return ""

    def counted(self) -> str:
        return count_of(len(self.dates), f"{self.label} scan")


def _find_series(sources: Sources) -> list[RnflSeries]:
    found = sorted(sources.oct.series, key=lambda series: series.period_start or dt.date.min, reverse=True)
    return [RnflSeries(series) for series in found if series.scans]


RNFL = Measure(name="rnfl", title="RNFL", noun="scan", unit="µm", of_vision=False, find_series=_find_series)
