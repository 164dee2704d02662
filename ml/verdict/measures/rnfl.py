"""The nerve fibre layer round the disc as a measure."""

from ml.exams import SECTORS
from ml.oct import norms
from ml.oct.sectors import NAMES, QUADRANTS, scan_means
from ml.oct.series import split_series
from ml.verdict.anatomy import DISC_NAMES
from ml.verdict.measures.protocol import Measure, Sources
from ml.verdict.measures.thickness import ThicknessSeries
from ml.verdict.thickness import ByRegion, Layer, join_devices

LAYER = Layer(
    measure="rnfl",
    title="RNFL",
    tissue="nerve fibre layer",
    region_names=DISC_NAMES | {name: NAMES[name] for name in QUADRANTS},
    divisions=(SECTORS, tuple(QUADRANTS), ("g",)),
    disc_sectors=True,
    ageing_um=norms.ageing_um_a_year,
    ageing_sd_um=norms.AGEING_SD,
    retest_sd_um=ByRegion(mean=1.7, region=3.8),
    drop_um=ByRegion(mean=10, region=20),
    other_device_scatter=1.8,
    floor_um=norms.floor_um,
    slow_loss_um=1.0,
    weight=0.3,
)


def _find_series(sources: Sources) -> list[ThicknessSeries]:
    by_device = split_series(sources.record.scans, sources.record.baselines)
    return [
        ThicknessSeries(RNFL, t) for t in join_devices(LAYER, by_device, lambda scan: scan_means(scan)[0])
    ]


RNFL = Measure(
    name="rnfl",
    title="RNFL",
    noun="scan",
    unit="µm",
    of_vision=False,
    can_rule_out=True,
    find_series=_find_series,
)
