"""A patient's summary as the overview draws it. The page and the copy kept at sign-off share this."""

from dataclasses import dataclass
from html import escape
from typing import Any

from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import mark_safe

from clinic.accounts.models import Clinic
from clinic.charts import field_maps
from clinic.charts.disc import disc_svg
from clinic.records import clinical
from clinic.records.models import Measurement
from clinic.records.tags import day, number, percent, signed
from clinic.review.field_wording import MARKED_FROM, why_no_events
from clinic.review.summary import EyeSummary, PatientSummary, Test, link
from clinic.review.timeline import timelines
from ml.exams import years_between
from ml.fields.events import POINTS_NEEDED, Events
from ml.oct import norms
from ml.verdict.results import SectorRates

STRIP_FIRST, STRIP_LAST = 2, 4
OLD_YEARS = 2
NEAR_NORMS = range(30, 96)  # ages at which the field report's footnote is warning enough
KINDS = {"field": "Field", "rnfl": "RNFL", "macula": "Macula", "picture": "Picture", "document": "Document"}


@dataclass(frozen=True)
class Figure:
    title: str
    svg: str  # empty where `caption` says why there is none
    caption: str
    url: str = ""


def title_of(test: Test) -> str:
    if test.exam.kind == "field":
        return f"{test.pattern} {test.value.strategy}"
    return f"{KINDS[test.exam.kind]} · {test.exam.label.replace('_', ' ')}".strip(" ·")


def finding(test: Test) -> str:
    """The test's headline figure, and whose it is."""
    parts = []
    if test.exam.kind == "field":
        if test.ours and test.ours.md is not None:
            sign = "; loss is negative" * (test.value.scale == "octopus")  # its print-out has the reverse
            parts.append(f"MD {signed(test.ours.md)} dB (Arcuate{sign})")
        elif test.ours and test.ours.mean_sensitivity_db is not None:
            parts.append(f"Mean {number(test.ours.mean_sensitivity_db)} dB (Arcuate)")
        if test.value.device and test.value.device.md is not None:
            name = "" if test.ours and test.ours.md is not None else "MD "
            parts.append(f"{name}{signed(test.value.device.md, 2)} (device)")
    elif test.exam.kind == "macula":
        named = (("GCIPL", "g"), ("minimum", "min"))
        um = test.value.gcipl_um
        values = ", ".join(f"{name} {um[region]:.0f} µm" for name, region in named if region in um)
        return values and f"{values} (device)"
    elif test.ours and "g" in test.ours.means_um:
        parts.append(f"{test.ours.means_um['g']:.0f} µm ({'Arcuate' if 'g' in test.ours.ours else 'device'})")
    return ", ".join(parts)


def trust(test: Test) -> str:
    """How far the test can be relied on, in a few words."""
    if test.exam.kind == "rnfl":
        return "" if test.value.quality is None else f"quality {test.value.quality:g}"
    if test.exam.kind != "field":
        return ""
    if (share := test.value.false_positives) is None:
        return "reliability not stated"
    text = f"false pos. {percent(share)}"
    high = share >= MARKED_FROM["false_positives"]
    return format_html('<b class="attention">{}, high</b>', text) if high else text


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
    if field and ours and ours.total_deviation_p is not None:
        name = "Pattern" if ours.pattern_valid else "Total"
        levels = ours.pattern_deviation_p if ours.pattern_valid else ours.total_deviation_p
        svg = field_maps.probability_svg(ours.xy, levels, side, f"{name} deviation")
        caption = f"{ours.stage.capitalize()}, VFI {number(ours.vfi, 0)}%" if ours.stage else "Arcuate's"
        figures.append(Figure(f"{name} deviation", svg, caption, field.url))
    if field and summary.analysis:
        url = link("review:field_report", summary.eye.pk)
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
    if (
        (field := summary.field)
        and field.ours
        and field.ours.outside_norms
        and int(field.ours.age) not in NEAR_NORMS
    ):
        text = (
            f"Age {int(field.ours.age)} is far outside our normal values: Arcuate's MD and maps may be off."
        )
        doubts.append((text, field.url))
    for noun, tests, used in (
        ("field", summary.fields, summary.field),
        ("scan", summary.scans, summary.scan),
    ):
        if tests and all(test.left_out for test in tests if test.exam.date == tests[-1].exam.date):
            when = day(tests[-1].exam.date, clinic)
            doubts.append((f"The newest {noun} ({when}) is left out. {tests[-1].left_out}", tests[-1].url))
        doubts += [(flag, link("intake:correct", used.exam.pk)) for flag in used.exam.flags] if used else []
    older = [test for test in summary.tests if test.exam.flags and test not in (summary.field, summary.scan)]
    if older := [test for test in older if not test.left_out]:
        doubts.append((f"Intake flagged {len(older)} other test(s): see all tests below.", older[-1].url))
    return doubts


def _scan_cautions(summary: EyeSummary) -> list[str]:
    if not (summary.scan and summary.scan.ours):
        return []
    typed = [summary.latest.get(kind) for kind in ("axial_length", "refraction")]
    found = norms.cautions(None, *(measurement and measurement.value for measurement in typed))
    return list(dict.fromkeys((*summary.scan.ours.cautions, *found)))


def _facts(summary: EyeSummary, clinic: Clinic) -> list[tuple[str, str, list[str]]]:
    """A line for the field in the maps, and one for each newest test that has no map."""
    lines = [(t, title_of(t)) for t in filter(None, [summary.field])]
    unmapped = filter(None, (summary.newer_field, summary.macula))
    lines += [(test, f"{title_of(test)}, {day(test.exam.date, clinic)}") for test in unmapped]
    return [(title, test.url, list(filter(None, (finding(test), trust(test))))) for test, title in lines]


def _sectors(summary: EyeSummary) -> list[tuple[SectorRates, str | None]]:
    """With each thickness's band. Empty if the table would hold nothing."""
    sectors = summary.analysis.sectors if summary.analysis else ()
    if all((s.field, s.deviation_db, s.thickness_um) == (None, None, None) for s in sectors):
        return []
    scan = summary.scan and summary.scan.ours
    return [(sector, scan.band(sector.sector) if scan else None) for sector in sectors]


def _strip(summary: EyeSummary) -> list[tuple[Test, str]]:
    """The first and the last few fields. The field report has them all."""
    tests = [test for test in summary.fields if test.value.db.size]
    if len(tests) > STRIP_FIRST + STRIP_LAST:
        tests = tests[:STRIP_FIRST] + tests[-STRIP_LAST:]
    return [(test, test.greyscale) for test in tests]


def _test_row(test: Test, clinic: Clinic) -> str:
    """Not a template or `format_html`, which take several times as long over a hundred tests."""
    remarks = " ".join(filter(None, (test.left_out and f"Left out. {test.left_out}", *test.exam.flags)))
    choice = test.choice and f'<a href="{test.choice_url}" data-sheet>{test.choice}</a>'
    return (
        f'<tr class="{"left-out" if test.left_out else ""}">'
        f'<td class="nowrap"><a href="{test.url}">{day(test.exam.date, clinic)}</a></td>'
        f"<td>{escape(title_of(test))}</td>"
        f"<td>{finding(test)} {trust(test)}<small>{escape(remarks)}</small></td>"
        f'<td class="edit">{choice}</td></tr>'
    )


def _measurement_row(entry: Measurement, clinic: Clinic) -> str:
    return (
        f"<tr><td>{day(entry.date, clinic)}</td><td>{entry.kind.replace('_', ' ').capitalize()}</td>"
        f'<td>{clinical.shown(entry)}</td><td class="edit">'
        f'<a href="{link("review:remove", entry.pk, "measurement")}" data-sheet>Remove</a></td></tr>'
    )


def context_of(summary: PatientSummary, clinic: Clinic) -> dict[str, Any]:
    decisions = {d.side: d for d in summary.sign_off.decisions.all()} if summary.sign_off else {}
    columns = [
        {
            "s": eye,
            "eye": eye.eye,
            "verdict": eye.verdict,
            "decision": decisions.get(eye.eye.side),
            "figures": _figures(eye, clinic),
            "facts": _facts(eye, clinic),
            # The prompt that asks for a decision on an operation says the same.
            "qualifiers": [
                sentence
                for sentence in (eye.verdict.qualifiers if eye.verdict else ())
                if not (eye.undecided_operations and sentence.startswith("An operation"))
            ],
            "doubts": _doubts(eye, clinic),
            "timeline": timeline,
            "sectors": _sectors(eye),
            "cautions": _scan_cautions(eye),
            "strip": _strip(eye),
            "others": [
                (t, title_of(t), finding(t)) for t in eye.tests if t.exam.kind not in ("field", "rnfl")
            ][::-1],
            "test_rows": mark_safe("".join(_test_row(test, clinic) for test in reversed(eye.tests))),
            "measurement_rows": mark_safe(
                "".join(_measurement_row(m, clinic) for m in eye.measurements[::-1])
            ),
            "latest": {kind: (clinical.shown(entry), entry.date) for kind, entry in eye.latest.items()},
        }
        for eye, timeline in zip(summary.eyes, timelines(summary.eyes, clinic), strict=True)
    ]
    return {
        "patient": summary.patient,
        "summary": summary,
        "columns": columns,
        "clinic": clinic,
        "today": timezone.localdate(),
        "legend": [*field_maps.probability_legend(), *field_maps.events_legend()],
    }
