"""Which report a page is, and all that can be read from it."""

import datetime as dt
from collections.abc import Callable
from typing import NamedTuple

from clinic.readers.contents import DateOrder
from clinic.readers.printouts import checks, cirrus, heading, humphrey, spectralis, topcon
from clinic.readers.printouts.report import Header, Part, Report, Value
from clinic.readers.printouts.sheet import Sheet
from clinic.readers.printouts.words import Words
from ml.exams import years_between


class Layout(NamedTuple):
    title: str
    is_it: Callable[[Words], bool]
    read: Callable[[Sheet], list[Part]]


LAYOUTS = (
    Layout("Cirrus ONH and RNFL report", cirrus.is_disc_report, cirrus.read_disc),
    Layout("Cirrus Ganglion Cell report", cirrus.is_macula_report, cirrus.read_macula),
    Layout("Topcon Hood report", topcon.is_hood_report, topcon.read),
    Layout("Spectralis RNFL report", spectralis.is_rnfl_report, spectralis.read),
    Layout("Humphrey Single Field Analysis", humphrey.is_single_field, humphrey.read),
)


def named_in(words: Words) -> Layout | None:
    return next((layout for layout in LAYOUTS if layout.is_it(words)), None)


def _follow_header(report: Report, header: Header) -> None:
    """A header's identity is text. It holds unless the page names somebody else."""
    (who, eye, day), printed = header, report.identity
    for part in report.parts:
        date = part.values["date"]
        if day and date.text == day.isoformat():
            part.values["date"] = Value(date.text, box=date.box, exact=date.exact)
        elif day and not date.exact:
            part.values["date"] = Value(
                date.text or day.isoformat(), f"The DICOM file is dated {day}.", date.box
            )
        if eye and len(report.parts) == 1 and part.values["eye"].text != eye:
            part.doubt({"eye": f"The DICOM file says {eye}."})
    if who.patient_id:
        other_id = printed.patient_id not in ("", who.patient_id)
        # One of the two may have been corrected since the report was made.
        stranger = other_id and printed.birth_date != who.birth_date
        report.identity, report.identity_in_text = printed if stranger else who, not stranger


def _check_ages(report: Report) -> None:
    born = report.identity.birth_date
    for part in report.parts:
        if born and (date := part.values["date"].text):
            years, age = (
                years_between(born, dt.date.fromisoformat(date)),
                part.values.get("age", Value()).text,
            )
            if not 0 <= years < 120 or (age and not checks.is_age(years, age)):
                why = f"The birth date gives an age of {years:.0f}."
                part.doubt(dict.fromkeys(part.values.keys() & {"date", "age"}, why))


def read(sheet: Sheet, stated_order: DateOrder | None = None, header: Header | None = None) -> Report | None:
    """None for a page of no known layout. Raises `TooSmall`."""
    layout = named_in(sheet.text) or named_in(sheet.title_words) or named_in(sheet.words)
    if not layout or not (parts := layout.read(sheet)):
        return None
    in_text = bool(heading.identity(sheet.text, stated_order).patient_id)
    words = sheet.text if in_text else sheet.title_words
    known = {}
    if header:
        known = {parts[0].values["date"].text: header[2], heading.born_text(words): header[0].birth_date}
    order = heading.date_order(words, [part.values["date"].text for part in parts], stated_order, known)
    who = heading.identity(words, order)
    report = Report(
        title=layout.title, parts=parts, identity=who, identity_in_text=in_text and bool(who.birth_date)
    )
    for part in parts:
        part.values["date"] = heading.dated(part.values["date"], order)
        checks.check(part)
    if header:
        _follow_header(report, header)
    _check_ages(report)
    return report
