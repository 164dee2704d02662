"""Whose report it is, and its dates."""

import datetime as dt
import re
from contextlib import suppress

from clinic.readers import cells, dates
from clinic.readers.cells import BadValue
from clinic.readers.contents import AmbiguousDates, DateOrder, Identity
from clinic.readers.printouts.report import Value
from clinic.readers.printouts.words import Words, joined

ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy")
BORN = ("Date of Birth", "DOB")


def _stated(words: Words, *labels: str) -> str:
    text = cells.clean(joined(words.after(words.label(*labels), 7)))
    return "" if text in ("OD", "OS") else text  # the heading of a column, beside a name that was removed


def _days(text: str, order: DateOrder | None, when: dates.When = "past") -> set[dt.date]:
    """Each day that the text may mean."""
    days = set()
    for way in [order] if order else ORDERS:
        with suppress(BadValue):
            days.add(dates.parse(text, way, when))
    return days


def date_order(
    words: Words, tested: list[str], stated: DateOrder | None, known: dict[str, dt.date | None]
) -> DateOrder | None:
    """From the test's dates and the page's others, else from those whose day is `known`, else as `stated`."""
    for text, day in known.items():
        if day and len(_days(text, None, "birth")) == 2:
            stated = next((order for order in ORDERS if _days(text, order, "birth") == {day}), stated)
    # The first pass may have misread a test's date, so only the birth date and a PDF's text are added.
    exact = " ".join(word.text for word in words.all if word.exact)
    others = [match[0] for match in re.finditer(r"(?<![\d.-])\d\d?([-/.])\d\d?\1(?:19|20)\d\d(?!\d)", exact)]
    with suppress(AmbiguousDates):
        return dates.settle_order([("", text) for text in (*tested, born_text(words), *others)], stated)
    return None


def born_text(words: Words) -> str:
    return _stated(words, *BORN)


def identity(words: Words, order: DateOrder | None) -> Identity:
    family, _, given = _stated(words, "Name", "Patient").partition(",")
    born, patient_id = _days(born_text(words), order, "birth"), ""
    with suppress(BadValue):
        patient_id = cells.identifier(_stated(words, "Patient ID", "ID"))
    return Identity(
        patient_id=patient_id,
        family_name=family.strip(),
        given_name=given.strip(),
        birth_date=dates.unless_placeholder(born.pop()) if len(born) == 1 else None,
        sex=cells.sex(_stated(words, "Gender", "Sex")),
    )


def dated(value: Value, order: DateOrder | None) -> Value:
    """A test's date as YYYY-MM-DD. If day or month may come first, both are offered and neither taken."""
    days = sorted(day.isoformat() for day in _days(value.text, order))
    if len(days) == 1:
        return Value(days[0], value.doubt, value.box, exact=value.exact)
    why = "The page does not show whether the day or the month comes first." if days else "This is no date."
    return Value("", why if value.text else value.doubt, value.box, dict.fromkeys(days, 0.5), value.exact)
