"""The MD and VFI trend methods."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from ml.exams import years_from_first
from ml.fields.method import MIN_FIELDS, Method, p_text, signed, too_few
from ml.lines import MIN_FOR_SLOPE, fit_lines


@dataclass(frozen=True, kw_only=True, eq=False)
class Trend:
    """One index over a series. The tuples and arrays have one entry a field."""

    label: str  # "MD", "VFI" or "Mean sensitivity"
    unit: str  # "dB" or "%"
    slope: float  # a year
    low: float  # the slope's 95% interval
    high: float
    p: float  # two-sided
    keys: tuple[int | None, ...]
    dates: tuple[dt.date, ...]
    values: np.ndarray
    by_device: tuple[bool, ...]  # the value is the perimeter's own, not ours
    fitted: np.ndarray
    margin: np.ndarray  # half the width of the line's 95% band


def index_trend(
    label: str,
    unit: str,
    keys: tuple[int | None, ...],
    dates: tuple[dt.date, ...],
    values: np.ndarray,
    by_device: tuple[bool, ...],
) -> Trend | None:
    """The line through one index, or None with too few fields for an interval.

    The device's values and ours rest on different norms. Where they mix, each gets its own intercept,
    so that the offset between them cannot pass for a slope.
    """
    if len(dates) - len(set(by_device)) + 1 < MIN_FOR_SLOPE:
        return None
    line = fit_lines(years_from_first(dates), values[:, None], np.array(by_device))
    slope, half = line.slope.item(), line.margin.item()
    return Trend(
        label=label,
        unit=unit,
        slope=slope,
        low=slope - half,
        high=slope + half,
        p=line.p.item(),
        keys=keys,
        dates=dates,
        values=values,
        by_device=by_device,
        fitted=line.fitted[:, 0],
        margin=line.band[:, 0],
    )


def progression(name: str, trend: Trend | None, count: int) -> Method:
    """Worsening if the slope is negative at two-sided p < 0.05."""
    if trend is None or len(trend.dates) < MIN_FIELDS:
        count = len(trend.dates) if trend else count
        return too_few(name, count, "fields" if count else "fields with this index")
    worsening = trend.slope < 0 and trend.p < 0.05
    if trend.slope >= 0:
        reading = "no decline"
    else:
        reading = "a decline beyond chance" if worsening else "a decline that could be chance"
    rate = f"{signed(trend.slope)}{'' if trend.unit == '%' else ' '}{trend.unit} a year"
    return Method(name, worsening, f"{trend.label} changes by {rate} ({p_text(trend.p)}): {reading}.")
