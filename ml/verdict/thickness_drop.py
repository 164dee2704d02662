"""A scan that is far thinner than the ones before it: too abrupt to wait for a trend."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median

from ml.exams import years_between
from ml.fields.sudden import LOOK_BACK, recent_tests
from ml.verdict.results import Drop
from ml.verdict.thickness import Layer, LayerScan, Thickness

USUAL_STEPS = 5.0  # a drop is at least this many times the eye's mean step between visits
WIDEST_FACTOR = 1.8  # so that no noise can hide a vast one
USUAL_CIRCLE_MM, ALIKE_CIRCLES_MM = 3.5, 0.2


def same_setup(one: LayerScan, other: LayerScan) -> bool:
    """Whether two scans are of one device and circle."""
    return one.device.casefold() == other.device.casefold() and one.circle_mm == other.circle_mm


def _alike(one: LayerScan, other: LayerScan) -> bool:
    """A much wider circle is thinner whatever the device."""
    apart = abs((one.circle_mm or USUAL_CIRCLE_MM) - (other.circle_mm or USUAL_CIRCLE_MM))
    return apart <= ALIKE_CIRCLES_MM and not one.means_um.keys().isdisjoint(other.means_um)


def references(scan: LayerScan, before: Sequence[LayerScan]) -> list[LayerScan]:
    """The last scans that can predict this one: its own device's, or else any other's."""
    alike = [other for other in before if _alike(scan, other)]
    return ([other for other in alike if same_setup(scan, other)] or alike)[-LOOK_BACK:]


def _noise_factor(layer: Layer, region: str, scan: LayerScan, history: Sequence[LayerScan]) -> float:
    """How far to widen the limit for an eye whose other steps between visits are large too.

    A region is judged by the others' steps, so that its own steady loss does not pass for noise.
    """
    steps = [
        abs(um - before.means_um[name])
        for before, after in pairwise(history)
        if after is not scan and same_setup(before, after)
        for name, um in after.means_um.items()
        if name in before.means_um and (name == "g" if region == "g" else name not in ("g", region))
    ]
    if len(steps) < 3:
        return 1.0
    return min(max(USUAL_STEPS * fmean(steps) / layer.drop_um.of(region), 1.0), WIDEST_FACTOR)


def _fall(
    layer: Layer, scan: LayerScan, earlier: list[LayerScan], history: Sequence[LayerScan]
) -> tuple[str, float] | None:
    """The region that fell, and what it was: the mean if that fell, or else the one furthest past its limit.

    The fall must hold against the last scan and the median of three, so one thick reading cannot cause it.
    """
    least_factor = 1 if same_setup(scan, earlier[-1]) else layer.other_device_scatter
    years = years_between(earlier[-1].exam.date, scan.exam.date)
    falls = []
    for region, um in scan.means_um.items():
        known = [other.means_um[region] for other in earlier if region in other.means_um]
        if not known or known[-1] - um < layer.drop_um.of(region):
            continue
        was = min(known[-1], median(known))
        limit = layer.drop_um.of(region) * max(least_factor, _noise_factor(layer, region, scan, history))
        if (fall := was - um + layer.ageing_um(region) * years) >= limit:
            falls.append((region == "g", fall / limit, region, was))
    return max(falls)[2:] if falls else None


def thickness_drop(thickness: Thickness) -> Drop | None:
    """The latest recent fall that the newest scan has not made good by half."""
    layer, history = thickness.layer, (*thickness.earlier, *thickness.scans)
    for position in reversed(recent_tests(len(history), len(thickness.scans))):
        scan = history[position]
        earlier = references(scan, history[:position])
        if not earlier or (fall := _fall(layer, scan, earlier, history)) is None:
            continue
        (region, was), date = fall, scan.exam.date
        since = [
            s.means_um[region] for s in history[position:] if region in s.means_um and same_setup(s, scan)
        ]
        if was - since[-1] < (was - since[0]) / 2:
            continue
        where = f"average {layer.title}" if region == "g" else f"{layer.region_names[region]} {layer.title}"
        other_device = not same_setup(scan, earlier[-1])
        text = f"The {where} fell from {was:.0f} to {since[0]:.0f} µm on {date:%d %b %Y}"
        return Drop(
            measure=layer.measure,
            series=thickness.label,
            key=scan.exam.key,
            date=date,
            where=where,
            expected=was,
            found=since[0],
            unit="µm",
            confirmed=len(since) > 1,
            across_kinds=other_device,
            text=f"{text}, more than the change of device explains." if other_device else f"{text}.",
        )
    return None
