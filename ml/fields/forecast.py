"""MD's own line, drawn towards a usual rate as far as the series is short or noisy."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from ml.exams import years_between
from ml.fields.maps import mean_deviation
from ml.fields.series import Series

HISTORY = 12  # fields; older ones add nothing to the level and blur the present rate
Z_90 = 1.645

# What is believed of MD before any field is seen: its rate a year, and its scatter about the line.
PRIOR_RATE_DB, PRIOR_RATE_SD = -0.2, 1.0
PRIOR_SCATTER_DB, PRIOR_FIELDS = 1.0, 2
RATE_DRIFT_SD = 0.15  # even a well-measured rate need not last


@dataclass(frozen=True, kw_only=True, eq=False)
class Forecast:
    date: dt.date  # of the newest field
    fields: int
    md_db: float  # MD's own line, with standard errors
    md_sd: float
    md_rate_db: float
    md_rate_sd: float

    def md_at(self, date: dt.date) -> tuple[float, float, float]:
        """The MD and its 90% limits, if the rate holds."""
        years = max(0.0, years_between(self.date, date))
        md = self.md_db + self.md_rate_db * years
        margin = Z_90 * float(np.hypot(self.md_sd, self.md_rate_sd * years))
        return md, md - margin, md + margin


def _md_line(years: np.ndarray, md: np.ndarray) -> dict[str, float]:
    """Least squares, drawn towards the prior as far as the series is short or noisy."""
    time, centred = years - years.mean(), md - md.mean()
    spread, freedom = time @ time + 1e-9, max(len(md) - 2, 0)
    squares = max(centred @ centred - (time @ centred) ** 2 / spread, 0)
    scatter = (squares + PRIOR_FIELDS * PRIOR_SCATTER_DB**2) / (freedom + PRIOR_FIELDS)
    variance = 1 / (spread / scatter + 1 / PRIOR_RATE_SD**2)
    rate = variance * (time @ centred / scatter + PRIOR_RATE_DB / PRIOR_RATE_SD**2)
    return {
        "md_db": float(md.mean() + rate * time[-1]),
        "md_sd": float(np.sqrt(scatter / len(md) + variance * time[-1] ** 2)),
        "md_rate_db": float(rate),
        "md_rate_sd": float(np.sqrt(variance + RATE_DRIFT_SD**2)),
    }


def forecast(all_series: tuple[Series, ...]) -> Forecast | None:
    """From the current Humphrey size III 24-2 series with the newest field; None without one."""
    usable = [s for s in all_series if s.current and s.fields and s.norms and s.kind.grid == "24-2"]
    series = max(usable, key=lambda s: s.fields[-1].date, default=None)
    if series is None or series.norms is None:
        return None
    md = mean_deviation(series.total_deviation_db, series.norms.sd_db)
    return Forecast(
        date=series.fields[-1].date,
        fields=len(series.fields),
        **_md_line(series.years[-HISTORY:], md[-HISTORY:]),
    )
