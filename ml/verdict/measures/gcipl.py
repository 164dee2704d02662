"""The macular ganglion cell and inner plexiform layers as a measure."""

from ml.oct import norms
from ml.oct.macula import NAMES
from ml.oct.series import split_series
from ml.verdict.measures.protocol import Measure, Sources
from ml.verdict.measures.thickness import ThicknessSeries
from ml.verdict.thickness import ByRegion, Layer, join_devices

_SECTORS = ("ts", "s", "ns", "ni", "i", "ti")

LAYER = Layer(
    measure="gcipl",
    title="GCIPL",
    tissue="macular ganglion cell layer",
    region_names={name: NAMES[name] for name in _SECTORS},
    divisions=(_SECTORS, ("g",)),
    disc_sectors=False,
    ageing_um=lambda region: norms.GCIPL_AGEING_UM_A_YEAR,
    ageing_sd_um=0.2,
    retest_sd_um=ByRegion(mean=1.2, region=2.0),
    drop_um=ByRegion(mean=7, region=10),
    other_device_scatter=2.5,
    floor_um=lambda device: 38.0 if norms.is_spectralis(device) else 55.0,
    slow_loss_um=0.7,
    weight=0.2,
)


def _find_series(sources: Sources) -> list[ThicknessSeries]:
    measured = (scan for scan in sources.record.macula_scans if scan.gcipl_um)
    by_device = split_series(measured, sources.record.baselines)
    return [ThicknessSeries(GCIPL, t) for t in join_devices(LAYER, by_device, lambda scan: scan.gcipl_um)]


GCIPL = Measure(
    name="gcipl", title="GCIPL", noun="scan", unit="µm", of_vision=False, find_series=_find_series
)
