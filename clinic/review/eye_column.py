"""One eye's half of the overview."""

from dataclasses import dataclass
from functools import cached_property

from django.urls import reverse
from django.utils import timezone

from clinic.accounts.models import Clinic
from clinic.charts import field_maps
from clinic.charts.disc import disc_svg
from clinic.records.tags import day, number
from clinic.review.field_wording import why_no_events
from clinic.review.models import Decision
from clinic.review.shown_exams import AnyShown, ShownField
from clinic.review.summary import EyeSummary, PatientSummary
from clinic.review.timeline import timelines
from ml.exams import years_between
from ml.fields.events import POINTS_NEEDED, Events
from ml.oct import norms
from ml.verdict.results import SectorRates

STRIP_FIRST, STRIP_LAST = 2, 4
OLD_YEARS = 2
NEAR_NORMS = range(30, 96)  # ages at which the field report's footnote is warning enough


@dataclass(frozen=True)
class Figure:
    title: str
    svg: str  # empty where `caption` says why there is none
    caption: str
    url: str = ""


def _event_caption(events: Events) -> str:
    if events.alert != "none":
        return f"{events.alert.capitalize()} progression"
    if (worse := int((events.visits[-1].run > 0).sum())) >= POINTS_NEEDED:
        return f"{worse} worse, unconfirmed"
    return "No alert" if events.visits[1:] else "First follow-up"


def _figures(summary: EyeSummary, clinic: Clinic) -> list[Figure]:
    field, scan, side = summary.field, summary.scan, summary.eye.side
    ours = field.ours if field else None
    figures = []
    if field:
        caption = f"{field.pattern}, {day(field.exam.date, clinic)}"
        figures.append(Figure("Greyscale", field.greyscale, caption, field.url))
    if field and ours and ours.xy is not None and ours.total_deviation_p is not None:
        name = "Pattern" if ours.pattern_valid else "Total"
        levels = ours.pattern_deviation_p if ours.pattern_valid else ours.total_deviation_p
        assert levels is not None
        svg: str = field_maps.probability_svg(ours.xy, levels, side, f"{name} deviation")
        caption = f"{ours.stage.capitalize()}, VFI {number(ours.vfi, 0)}%" if ours.stage else "Arcuate's"
        figures.append(Figure(f"{name} deviation", svg, caption, field.url))
    if field and summary.analysis:
        url = reverse("review:field_report", args=[summary.eye.pk])
        absent = why_no_events(summary.analysis)
        if (events := summary.analysis.events) and not absent:
            svg = field_maps.events_svg(events.xy, events.visits[-1].run, events.out_of_range, side)
            caption = _event_caption(events)
            if (date := events.visits[-1].date) != field.exam.date:
                caption += f", {day(date, clinic)}"
            figures.append(Figure("Change from baseline", svg, caption, url))
        else:
            figures.append(Figure("Change from baseline", "", absent))
    if svg := disc_svg(ours, scan.ours if scan else None, side):
        caption = f"RNFL µm, {day(scan.exam.date, clinic)}" if scan else "No usable RNFL scan"
        # Without a field's deviations there are no rays, which must not read as no loss.
        rayed = ours and ours.total_deviation_db is not None
        figures.append(
            Figure(
                "Field loss on the disc" if rayed else "RNFL sectors", svg, caption, scan.url if scan else ""
            )
        )
    return figures


def _doubts(summary: EyeSummary, clinic: Clinic) -> list[tuple[str, str]]:
    """What limits trust in the newest tests, each with the page that deals with it."""
    doubts = []
    newest = summary.verdict and summary.verdict.newest
    if newest and (years := years_between(newest, timezone.localdate())) >= OLD_YEARS:
        text = f"The newest evidence is {years:.0f} years old, and may not describe the eye today."
        doubts.append((text, (summary.fields or summary.scans)[-1].url))
    if (field := summary.field) and field.ours and field.ours.outside_norms and field.age not in NEAR_NORMS:
        text = f"Age {field.age} is far outside our normal values: Arcuate's MD and maps may be off."
        doubts.append((text, field.url))
    for noun, tests, used in (
        ("field", summary.fields, summary.field),
        ("scan", summary.scans, summary.scan),
    ):
        if tests and all(test.left_out for test in tests if test.exam.date == tests[-1].exam.date):
            when = day(tests[-1].exam.date, clinic)
            doubts.append((f"The newest {noun} ({when}) is left out. {tests[-1].left_out}", tests[-1].url))
        doubts += (
            [(flag, reverse("intake:correct", args=[used.exam.pk])) for flag in used.exam.flags]
            if used
            else []
        )
    older = [test for test in summary.tests if test.exam.flags and test not in (summary.field, summary.scan)]
    if older := [test for test in older if not test.left_out]:
        doubts.append((f"Intake flagged {len(older)} other test(s): see all tests below.", older[-1].url))
    return doubts


@dataclass(frozen=True)
class EyeColumn:
    summary: EyeSummary
    timeline: str
    decision: Decision | None  # at the last sign-off
    clinic: Clinic

    @cached_property
    def figures(self) -> list[Figure]:
        return _figures(self.summary, self.clinic)

    @property
    def doubts(self) -> list[tuple[str, str]]:
        return _doubts(self.summary, self.clinic)

    @property
    def qualifiers(self) -> list[str]:
        """The verdict's, but for the one that the prompt about an operation repeats."""
        sentences = self.summary.verdict.qualifiers if self.summary.verdict else ()
        return [
            s for s in sentences if not (self.summary.undecided_operations and s.startswith("An operation"))
        ]

    @property
    def newest_tests(self) -> list[AnyShown]:
        """The field in the maps, and each newest test that has no map."""
        return list(filter(None, (self.summary.field, self.summary.newer_field, self.summary.macula)))

    @cached_property
    def sectors(self) -> list[tuple[SectorRates, str | None]]:
        """Each sector with its thickness's band. Empty if the table would hold nothing."""
        sectors = self.summary.analysis.sectors if self.summary.analysis else ()
        if all((s.field, s.deviation_db, s.thickness_um) == (None, None, None) for s in sectors):
            return []
        scan = self.summary.scan.ours if self.summary.scan else None
        return [(sector, scan.band(sector.sector) if scan else None) for sector in sectors]

    @property
    def scan_cautions(self) -> list[str]:
        """Why the RNFL's normal limits may not apply."""
        if not ((scan := self.summary.scan) and scan.ours):
            return []
        latest = {kind: measurement.value for kind, measurement in self.summary.latest.items()}
        found = norms.cautions(None, latest.get("axial_length"), latest.get("refraction"))
        return list(dict.fromkeys((*scan.ours.cautions, *found)))

    @property
    def strip(self) -> list[ShownField]:
        """The first and the last few fields. The field report has them all."""
        fields = [field for field in self.summary.fields if field.value.db.size]
        return fields[:STRIP_FIRST] + fields[STRIP_FIRST:][-STRIP_LAST:]

    @property
    def other_tests(self) -> list[AnyShown]:
        """Those that are neither fields nor RNFL scans, newest first."""
        return [test for test in reversed(self.summary.tests) if test.exam.kind not in ("field", "rnfl")]


def columns_of(summary: PatientSummary, clinic: Clinic) -> list[EyeColumn]:
    decisions = {d.side: d for d in summary.sign_off.decisions.all()} if summary.sign_off else {}
    return [
        EyeColumn(eye, timeline, decisions.get(eye.eye.side), clinic)
        for eye, timeline in zip(summary.eyes, timelines(summary.eyes, clinic), strict=True)
    ]


def record_context(summary: PatientSummary, clinic: Clinic) -> dict[str, object]:
    """What `review/record.html` needs, for the overview and for the copy kept at sign-off."""
    return {
        "patient": summary.patient,
        "summary": summary,
        "columns": columns_of(summary, clinic),
        "clinic": clinic,
        "today": timezone.localdate(),
        "legend": [*field_maps.probability_legend(), *field_maps.events_legend()],
    }
