"""RNFL progression between a baseline scan and one follow-up."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from ml.exams import Exam, RnflScan, years_between
from ml.lines import fit_lines
from ml.models.cards import Weights
from ml.models.contract import CannotTell, Case, Explanation, Eye, Inputs, Label, Model, Options, stack
from ml.oct import norms
from ml.oct.sectors import REGIONS, resample, scan_means
from ml.oct.series import same_circle, split_series, why_unusable
from ml.oct.trends import meets_criterion

HEATMAP_DEGREES = (15, 30, 45, 60, 90)
DEFAULT_DEGREES = 30
CIRCLES_MM = (3.3, 3.7)
MIN_POINTS = 256
MAX_UNSEGMENTED = 0.02
MAX_THICKNESS_UM = 400

SECTOR_THINNING = "Largest sector thinning"
GLOBAL_TREND = "Global trend criterion"
ANY_TREND = "Global or any sector trend criterion"


def plain_scores(years: np.ndarray, means_um: np.ndarray) -> dict[str, float]:
    """The plain baselines' scores for the last of a series of scans; `means_um` is (scans, REGIONS)."""
    meets = meets_criterion(fit_lines(years, means_um))
    return {
        SECTOR_THINNING: float(np.nanmax(means_um[0] - means_um[-1])),
        GLOBAL_TREND: float(meets[0]),
        ANY_TREND: float(meets.any()),
    }


def has_full_profile(scan: RnflScan) -> bool:
    return scan.profile_um is not None and len(scan.profile_um) >= MIN_POINTS


def _profile(scan: Exam, role: str) -> np.ndarray:
    if not isinstance(scan, RnflScan) or scan.profile_um is None or not has_full_profile(scan):
        raise CannotTell(f"The {role} has no point-by-point RNFL profile.")
    if reason := why_unusable(scan):
        raise CannotTell(f"The {role} cannot be used. {reason}")
    if scan.circle_mm is not None and not CIRCLES_MM[0] <= scan.circle_mm <= CIRCLES_MM[1]:
        raise CannotTell(
            f"The network reads a circle of about 3.5 mm, and the {role}'s is {scan.circle_mm:g} mm."
        )
    if np.mean(~np.isfinite(scan.profile_um)) > MAX_UNSEGMENTED:
        raise CannotTell(f"More than {MAX_UNSEGMENTED:.0%} of the {role} is not segmented.")
    profile = resample(scan.profile_um)
    if profile.min() < 0 or profile.max() > MAX_THICKNESS_UM:
        raise CannotTell(
            f"The {role} has thicknesses outside 0 to {MAX_THICKNESS_UM} µm: check its segmentation."
        )
    return profile


class RnflProgression(Model):
    name = "rnfl-progression"
    title = "RNFL progression network"
    question = "rnfl-progression"
    kinds = ("rnfl",)
    min_exams = 2
    batch_size = 256
    choices = {"start": ("shipped weights", "scratch")}

    def cases(self, eye: Eye, options: Options) -> list[Case]:
        cases = []
        for series in split_series((e for e in eye.exams if isinstance(e, RnflScan)), eye.baselines):
            scans = tuple(scan for scan in series.scans if has_full_profile(scan))
            cases += [
                Case(exam=scan, others=scans[:1], history=scans[1:i]) for i, scan in enumerate(scans) if i
            ]
        return sorted(cases, key=lambda case: case.exam.date)

    def cases_of_files(self, exams: Sequence[Exam], options: Options) -> list[Case | None]:
        return [Case(exam=exam, others=(exams[0],)) if i else None for i, exam in enumerate(exams)]

    def target(self, case: Case, label: Label) -> bool | None:
        date = case.exam.date
        if label.until is not None and date > label.until:
            return None
        if label.since is None or date < label.since:
            return False
        # Change seen only at the last visit is unconfirmed; change before the baseline is not in this pair.
        return None if label.since == label.until or label.since <= case.others[0].date else True

    def prepare(self, case: Case, options: Options) -> Inputs:
        baseline, follow_up = cast(tuple[RnflScan, RnflScan], (case.others[0], case.exam))
        profiles = [_profile(baseline, "baseline"), _profile(follow_up, "follow-up")]
        if baseline.eye != follow_up.eye:
            raise CannotTell(f"The baseline is of {baseline.eye} and the follow-up of {follow_up.eye}.")
        if not same_circle(baseline, follow_up):
            raise CannotTell("The follow-up is from another device or circle than the baseline.")
        if follow_up.date < baseline.date:
            raise CannotTell(
                f"The follow-up ({follow_up.date}) is older than the baseline ({baseline.date})."
            )
        return np.array(profiles, np.float32), np.array(
            years_between(baseline.date, follow_up.date), np.float32
        )

    def baselines(self, case: Case, options: Options) -> dict[str, float]:
        scans = cast(tuple[RnflScan, ...], (*case.others, *case.history, case.exam))
        means = [scan_means(scan)[0] for scan in scans]
        years = np.array([years_between(scans[0].date, scan.date) for scan in scans])
        return plain_scores(years, np.array([[um.get(region, np.nan) for region in REGIONS] for um in means]))

    def cautions(self, case: Case) -> tuple[str, ...]:
        baseline = cast(RnflScan, case.others[0])
        cautions = []
        if not norms.is_spectralis(baseline.device):
            cautions.append("May not apply: the network was designed for Spectralis scans.")
        if scan_means(baseline)[0]["g"] <= norms.floor_um(baseline.device):
            cautions.append(
                "The baseline is at the measurement floor, so a low score does not rule out loss."
            )
        return tuple(cautions)

    def subgroups(self, case: Case) -> dict[str, float | str]:
        baseline = cast(RnflScan, case.others[0])
        return {
            "Years from baseline": years_between(baseline.date, case.exam.date),
            "Baseline RNFL, µm": scan_means(baseline)[0]["g"],
        }

    def probabilities(self, weights: Weights, inputs: Inputs) -> np.ndarray:
        from ml.models.device import run_network
        from ml.models.rnfl_network import build

        return run_network(weights, build, inputs)

    def explain(self, weights: Weights, case: Case) -> Explanation:
        return self.explain_all(weights, [case])[0]

    def explain_all(self, weights: Weights, cases: Sequence[Case]) -> list[Explanation]:
        """Each case's heatmaps, one for each window width, so that the page needs no network to switch."""
        from ml.models.rnfl_network import heatmaps

        inputs = stack([self.prepare(case, weights.card.options) for case in cases])
        maps = np.stack([heatmaps(weights, inputs, degrees) for degrees in HEATMAP_DEGREES], axis=1)
        return [{"degrees": np.array(HEATMAP_DEGREES), "log_odds": log_odds} for log_odds in maps]
