"""PDF reports: a Zeiss Single Field Analysis is read exactly. `printouts` tries the other pages."""

import datetime as dt
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from clinic.readers import cells, dates, limits, pdf_page, perimeters, perimetry, sfa_plots
from clinic.readers.cells import BadValue, quoted
from clinic.readers.contents import (
    AmbiguousDates,
    Contents,
    DateOrder,
    Identity,
    Loose,
    OwnReport,
    Problem,
    Reading,
    Refused,
    Richness,
)
from clinic.readers.pdf_page import Box, Page
from clinic.readers.sfa_text import Labelled
from ml.exams import MAX_AGE, Field, Printed, Side
from ml.fields.grids import GRIDS

T = TypeVar("T")

FIELD_ADVICE = (
    "Export the test from FORUM as a Single Field Analysis PDF or as DICOM (OPV), or type its values in."
)
SCAN_ADVICE = f"This is a picture of a page, and its numbers could not be read. {FIELD_ADVICE}"
_KINDS = (
    (r"cirrus|ou analysis", "Cirrus OCT report", "Export the scan's XML and its thickness maps from Cirrus"),
    (
        r"spectralis|heidelberg",
        "Spectralis OCT report",
        "Export the circle scan from HEYEX as .vol, E2E, XML or CSV",
    ),
    (r"topcon|maestro|triton", "Topcon OCT report", "Export CSV files with Topcon's OCT Data Collector"),
    (r"octopus|eyesuite", "Octopus report", "Export the tests from EyeSuite as CSV"),
)


class Header(NamedTuple):
    """What the DICOM object round a PDF says. It is kept up to date, and its dates are never ambiguous."""

    identity: Identity
    eye: Side | None
    date: dt.date | None


def _value(text: Labelled, key: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text[key])
    except BadValue as why:
        raise BadValue(f"the report's {key.replace('_', ' ')} {quoted(text[key])} {why}") from None


def _index(text: str) -> float | None:
    match = re.match(r"(?i)[-+−–]?\d+(?:[.,]\d+)?(?= ?(?:dB|%))", text)
    return cells.number(match[0]) if match else None


def _band(text: str) -> float | None:
    return None if _index(text) is None else perimetry.probability(text) or 1.0


def _title(words: list[Box]) -> tuple[Box, Side, str]:
    for word in sorted((word for word in words if word.text in ("OD", "OS")), key=lambda box: box.y):
        line = " ".join(other.text for other in sorted(words) if abs(other.y - word.y) < 6)
        if match := re.search(r"(?<!\d)(24-2C|24-2|30-2|10-2)(?!\d)", line):
            return word, cells.eye(word.text), match[1]
    raise BadValue("it is not a Single Field Analysis")


def _order(text: Labelled, stated: DateOrder | None, header: Header | None) -> DateOrder:
    orders: tuple[DateOrder, ...] = ("dmy", "mdy")
    for order in orders if header else ():
        with suppress(BadValue):
            if header and (text.date("date", order), text.date("born", order)) == (
                header.date,
                header.identity.birth_date,
            ):
                return order
    return text.date_order(stated)


def _who(printed: Identity, eye: Side, header: Header | None) -> Identity:
    if header is None or not header.identity.patient_id:
        return printed
    who = header.identity
    # One of the two may have been corrected since the report was made; both mean another person.
    if printed.patient_id not in ("", who.patient_id) and printed.birth_date not in (None, who.birth_date):
        raise BadValue("the report names another patient than the DICOM file that holds it")
    if header.eye not in (None, eye):
        raise BadValue("the report names the other eye than the DICOM file that holds it")
    return who


def _single_field(page: Page, date_order: DateOrder | None, header: Header | None) -> tuple[Identity, Field]:
    title, eye, pattern = _title(page.words)
    mirror = -1 if eye == "OS" else 1
    layout = perimetry.Layout([(x * mirror, y) for x, y in GRIDS[pattern].tolist()], eye, pattern)
    plots = sfa_plots.read_numbers(page, layout)
    phrases = pdf_page.phrases(page.words)
    total_p, pattern_p = sfa_plots.read_symbols(page, phrases, plots, layout)
    text = Labelled(phrases)
    if "false_positives" not in text.found:
        text.learn_translation(title.y, plots.geometry.thresholds.y - 4.7 * plots.geometry.thresholds.pitch)
    if absent := [
        key for key in ("id", "date", "false_positives", "stimulus", "strategy") if key not in text.found
    ]:
        raise BadValue(f"the report's {absent[0].replace('_', ' ')} could not be found")
    order = _order(text, date_order, header)
    who, day = _who(text.identity(text.date("born", order)), eye, header), text.date("date", order)
    if day is None:
        raise BadValue("the report has no test date")
    age = dates.age_on(day, who.birth_date)
    if age is None and text["age"].isdecimal() and int(text["age"]) <= MAX_AGE:
        age = float(text["age"])
    size, colour, *_ = (*re.split(r"[,，]", text["stimulus"]), "")
    strategy = perimetry.strategy_name(text["strategy"].replace("标准", "Standard").replace("快速", "Fast"))
    white = "SWAP" not in strategy and perimeters.is_white(colour, text["background"])
    if white:
        perimeters.check_background(text["background"])
    return who, Field(
        eye=eye,
        date=day,
        time=text.time(),
        age=age,
        instrument="HFA",
        pattern=pattern,
        xy=layout.xy,
        db=plots.db,
        strategy=strategy,
        stimulus=_value(text, "stimulus", lambda _: perimetry.stimulus_size(size)),
        white_on_white=white,
        duration_s=_value(text, "duration", cells.duration_s),
        false_positives=_value(text, "false_positives", _rate),
        false_negatives=_value(text, "false_negatives", _rate),
        fixation_losses=_value(text, "losses", _rate),
        device=Printed(
            md=_index(text["md"]),
            psd=_index(text["psd"]),
            vfi=_index(text["vfi"]),
            ght=perimetry.ght_name(text.wrapped("ght")),
            md_p=_band(text["md"]),
            psd_p=_band(text["psd"]),
            total_deviation_db=plots.total,
            pattern_deviation_db=plots.pattern,
            total_deviation_p=total_p,
            pattern_deviation_p=pattern_p,
        ),
    )


def _rate(text: str) -> float | None:
    """Words in place of a figure are some language's "N/A"."""
    return cells.fraction(text) if re.search(r"\d", text) else None


def _document(page: Page, why: str, date_order: DateOrder | None, header: Header | None) -> Loose:
    everything = " ".join(word.text for word in page.words).lower()
    title, advice = "Report", f"This report cannot be read exactly, because {why}. {FIELD_ADVICE}"
    if len(page.words) < 10 and not page.images() and len(page.paths) < 10:
        raise Refused("The PDF is damaged or has nothing on its page. Export or copy it again.")
    if len(page.words) < 10:
        title, advice = "Scanned document", SCAN_ADVICE
    elif kind := next((kind for kind in _KINDS if re.search(kind[0], everything)), None):
        title, advice = (
            kind[1],
            f"This report's numbers could not be read. {kind[2]}, or type its values in.",
        )
    elif re.search(r"field|threshold", everything):
        title = "Visual field report"
    text = Labelled(pdf_page.phrases(page.words))
    order = birth_date = day = None
    with suppress(AmbiguousDates):
        order = text.date_order(date_order)
    with suppress(BadValue):
        birth_date = text.date("born", order)
    with suppress(BadValue):
        day = text.date("date", order)
    eyes = {cells.eye(word.text) for word in page.words if word.text in ("OD", "OS")}
    who, eye = text.identity(birth_date), eyes.pop() if len(eyes) == 1 else None
    if header and "than the DICOM file" in why:
        who, eye = Identity(), None  # a person has to say which is right
    elif header:
        who, eye, day = header.identity, header.eye or eye, header.date or day
    return Loose(kind="document", title=title, advice=advice, identity=who, eye=eye, date=day)


def _is_own_report(document: Any) -> bool:
    if not document.get_metadata_value("Creator").startswith("Typst"):
        return False
    return any("Arcuate" in word.text for page in document for word in Page(page).words)


def read(data: bytes, date_order: DateOrder | None = None, header: Header | None = None) -> Contents:
    """Readings for each page that is a known report. With several pages, its `row` is the page."""
    readings, others = [], []
    unread: tuple[Page, str] | None = None
    with pdf_page.opened(data) as document:
        if _is_own_report(document):
            raise OwnReport
        for number, raw in enumerate(document, 1):
            limits.check_time()
            page, row = Page(raw), number if len(document) > 1 and not header else None
            if not next(raw.get_objects(max_depth=1), None):
                continue  # blank, as a redacted page is
            try:
                readings.append(Reading(*_single_field(page, date_order, header), row))
            except BadValue as why:
                from clinic.readers.printouts import files, sources  # only for a page that needs them

                unread = unread or (page, str(why))
                problem = Problem(f"Page {number} was not read: {why}. Export that page by itself.", row)
                others.append(sources.of_pdf_page(data, page, number, problem))
        loose = _document(*unread, date_order, header) if unread and not readings else None
    name = "dicom-pdf" if header else "sfa-pdf" if readings else "pdf"
    if not readings and loose is None:
        raise BadValue("the PDF's pages are blank or damaged")
    richness = Richness.REPORT if readings else Richness.SUMMARY
    contents = Contents(format=name, richness=richness, readings=readings, loose=loose)
    return files.with_reports(contents, others, date_order, header) if others else contents
