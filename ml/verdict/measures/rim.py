"""The minimum rim width at Bruch's membrane opening as a measure."""

from dataclasses import replace

from ml.exams import SECTORS
from ml.oct.norms import RIM_WIDTH
from ml.oct.series import split_series, why_rejected
from ml.verdict.anatomy import DISC_NAMES
from ml.verdict.measures.protocol import Measure, Sources
from ml.verdict.measures.thickness import ThicknessSeries
from ml.verdict.thickness import ByRegion, Layer, join_devices

AGEING_UM_A_YEAR = -1.9  # of the mean, in followed healthy eyes (Vianna 2015)

LAYER = Layer(
    measure="rim",
    title="rim width",
    tissue="rim",
    region_names=DISC_NAMES,
    divisions=(SECTORS, ("g",)),
    disc_sectors=True,
    ageing_um=lambda region: AGEING_UM_A_YEAR * RIM_WIDTH[region].mean_um / RIM_WIDTH["g"].mean_um,
    ageing_sd_um=1.2,
    retest_sd_um=ByRegion(mean=4.0, region=8.0),
    drop_um=ByRegion(mean=25, region=40),
    other_device_scatter=3.0,
    floor_um=lambda device: 105.0,
    slow_loss_um=3.5,
    weight=0.1,
)


def _find_series(sources: Sources) -> list[ThicknessSeries]:
    measured = (scan for scan in sources.record.scans if scan.rim_width_um)
    # The rim is the same whichever circle was scanned with it.
    by_device = [
        replace(s, circle_mm=None) for s in split_series(measured, sources.record.baselines, why_rejected)
    ]
    return [ThicknessSeries(RIM, t) for t in join_devices(LAYER, by_device, lambda scan: scan.rim_width_um)]


RIM = Measure(
    name="rim", title="Rim width", noun="scan", unit="µm", of_vision=False, find_series=_find_series
)
