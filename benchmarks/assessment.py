"""How often the assessment cries wolf, how many fields it asks for, and what it costs.

python -m benchmarks.assessment [--patients N] [--list]
"""

import argparse
import datetime as dt
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from statistics import mean

import numpy as np

from benchmarks.harness import SHARED, Case
from benchmarks.verdict_cohorts import table
from ml.assessment.patient import analysed, assess
from ml.assessment.record import EyeHistory, Measured, PatientRecord
from ml.assessment.results import Assessment
from ml.exams import DAYS_A_YEAR, Side, years_between
from ml.simulation.fields import simulate_fields
from ml.simulation.rnfl import simulate_scans

VISITS = 8
# Each quiet cohort's course in the simulator, its OCT damage, its diagnosis and the days between its visits.
QUIET = {
    "ocular hypertension, half-yearly": ("healthy", 0.0, "Ocular hypertension", 183),
    "ocular hypertension, yearly": ("healthy", 0.0, "Ocular hypertension", 365),
    "stable glaucoma, half-yearly": ("stable", 0.3, "POAG", 183),
    "stable glaucoma, yearly": ("stable", 0.3, "POAG", 365),
}


def quiet_patient(seed: int, course: str, damage: float, diagnosis: str, days: int) -> PatientRecord:
    """Eight visits with a field, a scan and a pressure of 14 mmHg (SD 2) against a target of 18."""
    dates = [dt.date(2015, 1, 1) + dt.timedelta(days * visit) for visit in range(VISITS)]

    def eye(side: Side, seed: int) -> EyeHistory:
        mmhg = np.random.default_rng(seed).normal(14, 2, VISITS).round().tolist()
        return EyeHistory(
            side=side,
            exams=(
                *simulate_fields(course, eye=side, dates=dates, age=60, seed=seed),
                *simulate_scans(dates, eye=side, seed=seed, damage=damage),
            ),
            pressures=tuple(map(Measured, dates, mmhg)),
            target_pressure=18,
            diagnosis=diagnosis,
        )

    return analysed(PatientRecord(right=eye("OD", 2 * seed), left=eye("OS", 2 * seed + 1)))


def real_patients() -> dict[str, PatientRecord]:
    found = {}
    for name, eyes in groupby(table(SHARED / "fields/uwhvf.csv"), key=lambda eye: eye.patient):
        exams = {eye.eye: eye.record().exams for eye in eyes}
        right, left = (
            EyeHistory(side="OD", exams=exams.get("OD", ())),
            EyeHistory(side="OS", exams=exams.get("OS", ())),
        )
        found[name] = analysed(PatientRecord(right=right, left=left))
    return found


def _shares(counts: Counter[str], total: int) -> str:
    return ", ".join(f"{name} {count / total:.1%}" for name, count in counts.most_common())


def _codes(assessments: Sequence[Assessment], *levels: str) -> str:
    codes = Counter(c for a in assessments for c in {f.code for f in a.findings if f.level in levels})
    return _shares(codes, len(assessments))


def _timed(
    records: Sequence[PatientRecord], *, with_prognosis: bool = False
) -> tuple[list[Assessment], float]:
    """The assessments, and the milliseconds of processor time that each took."""
    start = time.process_time()
    made = [assess(record, with_prognosis=with_prognosis) for record in records]
    return made, 1000 * (time.process_time() - start) / len(records)


def report_quiet(patients: int, first_seed: int) -> None:
    for name, cohort in QUIET.items():
        made, ms = _timed([quiet_patient(first_seed + seed, *cohort) for seed in range(patients)])
        print(f"Simulated {name}: {_shares(Counter(a.attention for a in made), patients)}; {ms:.2f} ms each")
        print(f"  not clear for: {_codes(made, 'urgent', 'review', 'watch')}")


def report_real(records: dict[str, PatientRecord], *, listed: bool) -> None:
    made, ms = _timed(list(records.values()))
    print(f"UWHVF, {len(made)} patients: {_shares(Counter(a.attention for a in made), len(made))}")
    print(f"  urgent for: {_codes(made, 'urgent')}\n  review for: {_codes(made, 'review')}")
    with_prognosis = _timed(list(records.values()), with_prognosis=True)[1]
    print(f"  {ms:.2f} ms each, or {with_prognosis:.2f} ms with the prognosis")
    rates: list[tuple[float, bool]] = []
    for record, assessment in zip(records.values(), made, strict=True):
        for history, eye in zip(record.eyes, assessment.eyes, strict=True):
            dates = [exam.date for exam in history.exams]
            if dates and eye.next_field and years_between(min(dates), max(dates)) >= 2:
                days = max((eye.next_field - max(dates)).days, 1)
                rates.append((DAYS_A_YEAR / days, eye.state in ("progressing", "suspect")))
    worsening = [rate for rate, worse in rates if worse]
    print(f"  fields a year, {len(rates)} eyes followed two years or more: {mean(r for r, _ in rates):.2f}")
    print(f"  its {len(worsening)} worsening eyes: mean {mean(worsening):.2f}, least {min(worsening):.2f}")
    for name, assessment in zip(records, made, strict=True):
        for finding in assessment.findings:
            if listed and finding.level == "urgent":
                print(f"  {name} {finding.eyes}: {finding.text}")


def cases(size: str) -> Iterator[Case]:
    count = {"small": 1, "usual": 20, "large": 200}[size]
    records = [quiet_patient(seed, *QUIET["stable glaucoma, half-yearly"]) for seed in range(count)]
    given = f"{count} patients, {VISITS} visits"
    yield Case("assessment", "library", given, lambda: _timed(records), 0.002 * count)
    yield Case("assessment with prognosis", "library", given, lambda: _timed(records, with_prognosis=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=200, help="in each simulated cohort")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--list", action="store_true", help="print each urgent finding of a real patient")
    options = parser.parse_args()
    report_quiet(options.patients, options.first_seed)
    report_real(real_patients(), listed=options.list)


if __name__ == "__main__":
    main()
