"""Everything that the overview says of a patient, from stored results. Reports and letters start here too."""

import datetime as dt
import hashlib
from dataclasses import dataclass
from functools import cached_property

from django.utils import timezone

from clinic.accounts.models import Clinic
from clinic.analysis import progression
from clinic.analysis.results import Standing
from clinic.assessment import stored
from clinic.intake import waiting
from clinic.records.models import Baseline, Eye, Measurement, Patient, Treatment
from clinic.records.tags import day
from clinic.review import model_opinions, opinions, recall
from clinic.review.models import PatientRow, SignOff
from clinic.review.opinions import Opinion
from clinic.review.shown_exams import AnyShown, ShownField, ShownMacula, ShownScan, shown_exams
from ml.assessment.results import Assessment
from ml.verdict.analysis import EyeAnalysis
from ml.verdict.outlook import outlook
from ml.verdict.results import NextTest, Outlook, Period, Verdict


@dataclass
class EyeSummary:
    """Lists are oldest first. `analysis` and all that follows from it is None or empty unless current."""

    eye: Eye
    standing: Standing[EyeAnalysis]
    tests: list[AnyShown]
    measurements: list[Measurement]
    treatments: list[Treatment]
    baselines: list[Baseline]

    @property
    def analysis(self) -> EyeAnalysis | None:
        return self.standing.value

    @property
    def verdict(self) -> Verdict | None:
        return self.analysis.verdict if self.analysis else None

    @cached_property
    def fields(self) -> list[ShownField]:
        return [test for test in self.tests if isinstance(test, ShownField)]

    @cached_property
    def scans(self) -> list[ShownScan]:
        return [test for test in self.tests if isinstance(test, ShownScan)]

    @cached_property
    def field(self) -> ShownField | None:
        """The newest usable field that has points: a wide one, if the past year has one."""
        usable = [test for test in self.fields if not test.left_out and test.value.db.size]
        recent = [test for test in usable if (usable[-1].exam.date - test.exam.date).days <= 365]
        return max(reversed(recent), key=lambda test: test.value.pattern != "10-2", default=None)

    @property
    def newer_field(self) -> ShownField | None:
        """The newest usable field, unless that is `field`: a 10-2, or one with only its indices."""
        newest = next((test for test in reversed(self.fields) if not test.left_out), None)
        return None if newest is self.field else newest

    @property
    def macula(self) -> ShownMacula | None:
        """The newest usable scan with a GCIPL thickness."""
        scans = (test for test in reversed(self.tests) if isinstance(test, ShownMacula) and not test.left_out)
        return next((test for test in scans if test.value.gcipl_um), None)

    @cached_property
    def scan(self) -> ShownScan | None:
        """The newest usable RNFL scan."""
        return next((test for test in reversed(self.scans) if not test.left_out), None)

    @cached_property
    def latest(self) -> dict[str, Measurement]:
        """The newest measurement of each kind."""
        return {measurement.kind: measurement for measurement in self.measurements}

    @cached_property
    def pressures(self) -> list[Measurement]:
        return [measurement for measurement in self.measurements if measurement.kind == "pressure"]

    @property
    def above_target(self) -> bool:
        target = self.eye.target_pressure
        return bool(target and self.pressures and self.pressures[-1].value > target)

    @cached_property
    def undecided_operations(self) -> list[Treatment]:
        """Those after some test, for which nobody has yet set or declined new baselines."""
        first = min((test.exam.date for test in (*self.fields, *self.scans)), default=dt.date.max)
        since = self.baselines[-1].date if self.baselines else dt.date.min
        operations = (t for t in self.treatments if t.kind == "operation" and not t.reviewed)
        return [operation for operation in operations if operation.date >= max(first, since)]

    @property
    def periods(self) -> tuple[Period, ...]:
        """Rates before and after each change of treatment."""
        return self.analysis.periods if self.analysis else ()

    @cached_property
    def methods(self) -> list[Opinion]:
        return opinions.of_methods(self.analysis) if self.analysis else []

    @cached_property
    def models(self) -> list[Opinion]:
        return model_opinions.of_models(self.eye, self.analysis) if self.analysis else []

    @cached_property
    def tally(self) -> str:
        return opinions.tally(self.analysis) if self.analysis else ""

    @property
    def dissent(self) -> str:
        differ = self.verdict and opinions.differ(self.verdict.state, self.methods)
        return f"Not all agree: {self.tally}." if differ else ""

    @property
    def model_dissent(self) -> str:
        return opinions.model_dissent(self.verdict.state, self.models) if self.verdict else ""


@dataclass
class PatientSummary:
    patient: Patient
    eyes: list[EyeSummary]  # both, in the clinic's order
    files: list[waiting.Waiting]  # waiting or refused, so in no verdict
    sign_offs: list[SignOff]  # newest first
    row: PatientRow | None
    standing: stored.AssessmentStanding

    @cached_property
    def by_side(self) -> dict[str, EyeSummary]:
        return {summary.eye.side: summary for summary in self.eyes}

    @property
    def assessment(self) -> Assessment | None:
        """As it stands today. None while it is awaited, and for an empty record."""
        return self.standing.value

    @property
    def waiting(self) -> bool:
        return "waiting" in (self.standing.state, *(summary.standing.state for summary in self.eyes))

    @property
    def stale(self) -> bool:
        """An eye that has tests has no current result."""
        return any(summary.standing.state in ("waiting", "failed") for summary in self.eyes)

    @cached_property
    def outlook(self) -> Outlook:
        if any(summary.eye.other_disease for summary in self.eyes):
            return Outlook(text="No outlook is given, as other disease may change the fields.", withheld=True)
        if self.stale:
            return Outlook(text="No outlook until both eyes have a current analysis.", withheld=True)
        return outlook(self.by_side["OD"].analysis, self.by_side["OS"].analysis)

    @property
    def next_test(self) -> NextTest | None:
        """The earlier of the eyes' suggested dates, or today once that has passed. A recall outranks it."""
        tests = (eye.analysis.next_test for eye in self.eyes if eye.analysis)
        suggested = {test.date: test for test in tests if test}
        if self.stale or not (due := recall.soonest(suggested)):
            return None
        if due >= (today := timezone.localdate()):
            return suggested[due]
        return NextTest(date=today, why=f"Overdue since {day(due, Clinic.get())}. {suggested[due].why}")

    @property
    def stated_age(self) -> float | None:
        """At the last test that states one, for a patient without a birth date."""
        ages = (test.exam.stated_age for eye in self.eyes for test in eye.tests)
        return max((age for age in ages if age is not None), default=None)

    @property
    def sign_off(self) -> SignOff | None:
        return self.sign_offs[0] if self.sign_offs else None

    @property
    def signed(self) -> bool:
        """The last sign-off is of this very record and these very results."""
        decided = self.sign_off.decisions.all() if self.sign_off else ()
        return not self.reopened and {(d.side, d.revision, d.method_version) for d in decided} == {
            (s.eye.side, s.eye.revision, s.standing.result.method_version if s.standing.result else "")
            for s in self.eyes
        }

    @property
    def reopened(self) -> bool:
        """Since the last sign-off the tests have changed, or a verdict or a warning is graver."""
        return bool(self.sign_off and self.row and not self.row.signed_on)

    @cached_property
    def token(self) -> str:
        """Changes with anything that a sign-off would vouch for."""
        eyes = self.by_side["OD"], self.by_side["OS"]
        state = (
            self.patient.key,
            [(s.eye.revision, s.standing.state, s.standing.result) for s in eyes],
            [(file.url, file.state, file.name) for file in self.files],
            self.sign_off,
        )
        return hashlib.blake2b(repr(state).encode(), digest_size=16).hexdigest()


def summarise_eye(eye: Eye) -> EyeSummary:
    standing = progression.standing(eye)
    return EyeSummary(
        eye=eye,
        standing=standing,
        tests=shown_exams(eye, standing.value),
        measurements=list(eye.measurements.all()),
        treatments=list(eye.treatments.all()),
        baselines=list(eye.baselines.all()),
    )


def summarise(patient: Patient) -> PatientSummary:
    """Gather the patient's record and stored results. It runs no analysis and writes no audit row."""
    first = Clinic.get().first_eye
    eyes = sorted(patient.eyes.all(), key=lambda eye: eye.side != first)
    return PatientSummary(
        patient=patient,
        eyes=[summarise_eye(eye) for eye in eyes],
        files=waiting.for_patient(patient),
        sign_offs=list(patient.sign_offs.defer("page").prefetch_related("decisions")),
        row=PatientRow.objects.filter(patient=patient).first(),
        standing=stored.standing(patient),
    )
