"""The RNFL simulator against the study's trend criteria, and the shipped network on a real pair of scans.

python -m benchmarks.rnfl_accuracy
"""

import datetime as dt
from dataclasses import replace
from pathlib import Path

import numpy as np

from clinic.readers.detect import read
from ml.exams import RnflScan
from ml.models.cards import shipped
from ml.models.contract import Case
from ml.models.rnfl_progression import (
    ANY_TREND,
    DEFAULT_DEGREES,
    GLOBAL_TREND,
    HEATMAP_DEGREES,
    RnflProgression,
)
from ml.oct.sectors import angle_from, angles
from ml.training.metrics import rates
from ml.training.recipes.rnfl_progression import TEST_PATIENTS, TEST_SEED, cohort_dataset

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
INTERVALS_DAYS = (0, 1, 7, 30, 91, 182, *range(365, 30 * 365, 365))


def real_pair(shared: Path = SHARED) -> list[RnflScan]:
    files = [shared / f"exports/spectralis-vol/circle_od_{name}.vol" for name in ("first", "repeat")]
    return [exam for file in files if isinstance(exam := read(file.read_bytes()).readings[0].exam, RnflScan)]


def later(baseline: RnflScan, follow_up: RnflScan, days: int, loss_um: np.ndarray | float = 0.0) -> Case:
    assert follow_up.profile_um is not None
    date = baseline.date + dt.timedelta(days)
    return Case(
        exam=replace(follow_up, date=date, profile_um=follow_up.profile_um - loss_um), others=(baseline,)
    )


def wedge_um(centre: float, *, tapered: bool = False) -> np.ndarray:
    """30 degrees wide and 20 um deep: throughout, or only at its middle."""
    away = np.abs(angle_from(angles(), centre))
    return 20 * (away <= 15) * (np.cos(np.pi * away / 30) ** 2 if tapered else 1)


def scores_of(cases: list[Case]) -> np.ndarray:
    model = RnflProgression()
    return np.array([score.probability for score in model.score(shipped(model.name), cases)])


def peaks_of(cases: list[Case]) -> np.ndarray:
    model = RnflProgression()
    maps = [
        e["log_odds"][HEATMAP_DEGREES.index(DEFAULT_DEGREES)]
        for e in model.explain_all(shipped(model.name), cases)
    ]
    return angles(len(maps[0]))[np.argmax(maps, axis=1)]


def main() -> None:
    first, repeat = real_pair()
    centres = np.arange(0, 360, 2.0)
    for order, pair in (("first, repeat", (first, repeat)), ("repeat, first", (repeat, first))):
        stable = scores_of([later(*pair, days) for days in INTERVALS_DAYS])
        print(f"Real pair ({order}), 0 days to 29 years apart: highest score {stable.max():.3f}")
        for tapered in (False, True):
            cases = [later(*pair, 730, wedge_um(centre, tapered=tapered)) for centre in centres]
            scores, missed_by = scores_of(cases), np.abs(angle_from(peaks_of(cases), centres))
            print(
                f"  {'tapered' if tapered else 'square'} wedge at {len(centres)} places: lowest score "
                f"{scores.min():.3f}, {np.mean(scores > 0.5):.0%} over 0.5; peak at most "
                f"{missed_by.max():.1f} degrees from its centre, {np.mean(missed_by <= 15):.0%} inside"
            )
    cohort = cohort_dataset(TEST_PATIENTS, TEST_SEED)
    print(f"Simulated follow-up scans: {len(cohort.rows):,}, {cohort.examples.targets.mean():.1%} progressed")
    for name in (GLOBAL_TREND, ANY_TREND):
        called = np.array([row.baselines[name] for row in cohort.rows])
        print(
            "  {}: sensitivity {:.1%}, specificity {:.1%}".format(
                name, *rates(cohort.examples.targets, called)
            )
        )


if __name__ == "__main__":
    main()
