"""The odds that an OCT layer thins faster than ageing explains."""

import numpy as np

from ml.exams import SECTORS
from ml.lines import MIN_FOR_SLOPE
from ml.verdict.odds import Scale, at_any_place, at_sectors, trend_odds
from ml.verdict.thickness import Thickness

MOST_SCANS = 0.75
ROUTINE_NOISE = 1.5  # times a retest study's: a clinic's mean RNFL moves 2.5 µm (Schrems-Hoesl 2018), not 1.7


def thickness_odds(thickness: Thickness, scans: int) -> np.ndarray:
    """The odds by place, as in `ml.verdict.odds`, from the first so many scans.

    They are of the finest division of the layer, and of coarser ones too until one covers most scans.
    """
    known = dict(zip(thickness.regions, np.isfinite(thickness.um[:scans]).sum(axis=0), strict=True))
    found = []
    for division in thickness.layer.divisions:
        if regions := [region for region in division if known.get(region, 0) >= MIN_FOR_SLOPE]:
            found.append(_division_odds(thickness, scans, regions))
            if min(known[region] for region in regions) >= MOST_SCANS * scans:
                break
    return np.mean(found, axis=0) if found else at_any_place(1)


def _division_odds(thickness: Thickness, scans: int, regions: list[str]) -> np.ndarray:
    layer, years = thickness.layer, thickness.years[:scans]
    columns = [thickness.regions.index(region) for region in regions]
    # Some studies find that thick regions age faster, and some that all age alike.
    ageing = (thickness.ageing_um[columns] + layer.ageing_um("g")) / 2
    retest = layer.retest_sd_um
    scale = Scale(
        slow_loss=layer.slow_loss_um,
        ageing_sd=layer.ageing_sd_um,
        retest_sd=ROUTINE_NOISE * (retest.mean if len(regions) > 3 else retest.of(regions[0])),
        local_retest_sd=np.sqrt(retest.region**2 - retest.mean**2),
    )
    beyond_ageing = thickness.um[:scans, columns] - np.outer(years, ageing)
    by_region = trend_odds(years, beyond_ageing, thickness.groups[:scans], scale)
    if layer.disc_sectors and tuple(regions) == SECTORS:
        return at_sectors(by_region)
    return at_any_place(by_region.mean())
