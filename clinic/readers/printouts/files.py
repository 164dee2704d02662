"""The reports on a file's pages, sorted into those that may be filed and those that a person must confirm.

Nothing heavy is imported until a page looks as if it could be a report.
"""

import datetime as dt
from collections.abc import Iterable
from dataclasses import replace

from clinic.readers import dates, limits
from clinic.readers.contents import Contents, DateOrder, Identity, Loose, Reading, Richness
from clinic.readers.printouts.report import Header, Report, TooSmall
from clinic.readers.printouts.sources import Source

LEFT_OUT = (
    "An unclear value that no analysis uses was left out: RNFL symmetry, or the blind spot's threshold."
)
PARTLY_READ = (
    "Some of its pages could not be read. Look at them, and type their values in if they are needed."
)


def _report(source: Source, date_order: DateOrder | None, header: Header | None) -> Report | None:
    if not source.draw:
        return None
    from clinic.readers.printouts import layouts
    from clinic.readers.printouts.sheet import Sheet

    sheet = Sheet(source.draw, source.detail, source.text)
    report = layouts.read(sheet, date_order, header)
    if report and report.needs_person:
        page = sheet.pixels if any(part.from_picture for part in report.parts) else sheet.drawn
        report.size, report.jpeg = (page.shape[1], page.shape[0]), sheet.as_jpeg(page)
    return report


def _readings(report: Report) -> list[Reading]:
    from clinic.readers.printouts import checks

    return [
        Reading(
            report.identity,
            replace(exam, age=dates.age_on(exam.date, report.identity.birth_date)),
            report.row,
        )
        for part in report.parts
        for exam in checks.exams(part, part.sure_texts, dt.date.fromisoformat(part.texts["date"]))
    ]


def _as_document(loose: Loose, reports: list[Report], advice: str) -> Loose:
    """It is somebody's only if every page says so in text."""
    certain = all(report.identity_in_text for report in reports) and len({r.identity for r in reports}) == 1
    days = [
        part.texts["date"] for report in reports for part in report.parts if not part.values["date"].doubt
    ]
    return Loose(
        kind="document",
        title=reports[0].title,
        advice=advice,
        identity=reports[0].identity if certain else Identity(),
        eye=loose.eye if len(reports) == len(reports[0].parts) == 1 else None,
        date=dt.date.fromisoformat(max(days)) if days else loose.date,
    )


def with_reports(
    contents: Contents, sources: Iterable[Source], date_order: DateOrder | None, header: Header | None = None
) -> Contents:
    """`contents`, as the file's own reader left it, with the reports on the pages that it did not read."""
    reports, problems, too_small = [], [], None
    for source in sources:
        limits.check_time()
        try:
            if report := _report(source, date_order, header):
                reports.append(replace(report, page=source.number, row=source.problem.row))
            else:
                problems.append(source.problem)
        except TooSmall as why:
            too_small = why
            problems.append(replace(source.problem, message=f"Page {source.number} was not read. {why}"))
    loose = contents.loose
    if not reports:
        if too_small and loose and len(problems) == 1 and not loose.identity.patient_id:
            raise too_small
        if too_small and loose:
            return replace(contents, loose=replace(loose, kind="document", advice=str(too_small)))
        return contents if loose else replace(contents, problems=problems)
    waiting = [report for report in reports if report.needs_person]
    sure = [report for report in reports if not report.needs_person]
    readings = [one for report in sure for one in _readings(report)]
    if loose:
        loose = _as_document(loose, reports, PARTLY_READ if problems else "")
        problems = [replace(problem, patient_id=loose.identity.patient_id) for problem in problems]
        if not (problems or waiting) or (readings and not loose.identity.patient_id):
            loose = None
    return replace(
        contents,
        richness=contents.richness if contents.readings else Richness.SUMMARY,
        readings=sorted([*contents.readings, *readings], key=lambda reading: reading.row or 0),
        problems=problems,
        loose=loose,
        unconfirmed=waiting,
        warnings=[LEFT_OUT] if any(part.doubts for report in sure for part in report.parts) else [],
    )
