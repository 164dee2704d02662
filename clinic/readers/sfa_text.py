"""The labelled values of a report. A value is whatever stands to the right of its label."""

import datetime as dt
import re
from contextlib import suppress

from clinic.readers import cells, dates
from clinic.readers.cells import BadValue, quoted
from clinic.readers.contents import DateOrder, Identity
from clinic.readers.pdf_page import Box

_LABELS = {
    "name": r"patient|name|patient name",
    "born": r"date of birth|dob|birth date",
    "sex": r"gender|sex",
    "id": r"patient id|id",
    "losses": r"fixation losses",
    "false_positives": r"false pos\w* errors",
    "false_negatives": r"false neg\w* errors",
    "duration": r"test duration",
    "stimulus": r"stimulus",
    "background": r"background",
    "strategy": r"strategy",
    "date": r"date|exam date|exam\.",
    "time": r"time|exam time",
    "age": r"age",
    "ght": r"ght",
    "vfi": r"vfi\W*(\d\d-2c?)?",
    "md": r"md\W*(\d\d-2c?)?",
    "psd": r"psd\W*(\d\d-2c?)?",
}
_LABEL = re.compile("|".join(f"(?P<{key}>{pattern})" for key, pattern in _LABELS.items()))
# A translated report keeps its columns of labels, so their order says what they are.
_IDENTITY_COLUMN = ("name", "born", "sex", "id")
_COLUMNS = (
    ("", "", "losses", "false_positives", "false_negatives", "duration", ""),
    ("stimulus", "background", "strategy", "", "", ""),
    ("date", "time", "age"),
)


def split_labels(text: list[Box]) -> list[Box]:
    """A value may touch its label's colon, as it does after a full-width one."""
    parts = []
    for box in text:
        if match := re.fullmatch(r"((?:[^\d:：]*[^\W\d]|\w+\d\d-2C?) ?[:：])(\S.*)", box.text):
            cut = box.left + (box.right - box.left) * len(match[1]) / len(box.text)
            parts += [box._replace(right=cut, text=match[1]), box._replace(left=cut, text=match[2])]
        else:
            parts.append(box)
    return parts


def _is_label(box: Box) -> bool:
    return box.text.endswith((":", "："))


class Labelled:
    def __init__(self, text: list[Box]) -> None:
        self.text = split_labels(text)
        self.labels = [box for box in self.text if _is_label(box)]
        self.found: dict[str, Box] = {}
        for label in self.labels:  # from the top, so a progression box's own dates and indices come second
            if match := _LABEL.fullmatch(label.text[:-1].strip().lower()):
                self.found.setdefault(str(match.lastgroup), label)

    def learn_translation(self, title_y: float, plots_y: float) -> None:
        """Names the labels of a report in another language by their places."""
        above = [label for label in self.labels if label.y < title_y - 3]
        column = [label for label in above if label.left < min(above).left + 4]
        if len(column) == len(_IDENTITY_COLUMN):
            self.found = dict(zip(_IDENTITY_COLUMN, column, strict=True)) | self.found
        columns: list[list[Box]] = []
        for label in sorted(label for label in self.labels if title_y + 3 < label.y < plots_y):
            if columns and label.left - columns[-1][0].left < 4:
                columns[-1].append(label)
            else:
                columns.append([label])
        for keys, labels in zip(_COLUMNS, columns, strict=False):
            if len(labels) == len(keys):  # with one missing, the others would take its neighbours' names
                self.found = dict(zip(keys, sorted(labels, key=lambda box: box.y), strict=True)) | self.found
        for key, label in zip(
            ("md", "psd"), self._labels_of(r"[-+]?\d+[.,]\d\d ?dB.*", plots_y), strict=False
        ):
            self.found.setdefault(key, label)

    def _labels_of(self, shape: str, below: float) -> list[Box]:
        return [label for label in self.labels if label.y > below and re.fullmatch(shape, self._text(label))]

    def _values(self, label: Box) -> list[Box]:
        values: list[Box] = []
        for box in sorted(box for box in self.text if box.level_with(label) and box.left > label.left):
            if _is_label(box) or box.left - (values[-1].right + 30 if values else label.right + 90) > 0:
                break
            values.append(box)
        return values

    def _text(self, label: Box) -> str:
        return cells.clean(" ".join(box.text for box in self._values(label)))

    def __getitem__(self, key: str) -> str:
        return self._text(self.found[key]) if key in self.found else ""

    def wrapped(self, key: str) -> str:
        """A value that may run on to a second line."""
        values = self._values(self.found[key]) if key in self.found else []
        if not values:
            return ""
        start = values[0]
        more = [
            box.text
            for box in self.text
            if abs(box.left - start.left) < 3
            and 4 < box.y - start.y < 1.5 * (start.bottom - start.top)
            and not box.text.startswith("*")
            and not any(label.level_with(box) and 0 < box.left - label.left < 120 for label in self.labels)
        ]
        return " ".join([self[key], *more])

    def _date_text(self, key: str) -> str:
        """A report of both eyes has a date for each after one label. They stand as one where they agree."""
        return re.sub(r"^(.+) \1$", r"\1", self[key])

    def date_order(self, stated: DateOrder | None) -> DateOrder:
        """The order of day and month, from every date on the page, the day of printing included."""
        elsewhere = (re.search(r"\d\d?[-/.]\d\d?[-/.]\d{4}", box.text) for box in self.text)
        values = [("the test date", self._date_text("date")), ("the birth date", self["born"])]
        if not any(dates.needs_order(text) for _, text in values):
            return "dmy"
        return dates.settle_order([*values, *(("on the page", m[0]) for m in elsewhere if m)], stated)

    def date(self, key: str, order: DateOrder | None) -> dt.date | None:
        text = self._date_text(key)
        if not text or (order is None and dates.needs_order(text)):
            return None
        try:
            return dates.birth_date(text, order) if key == "born" else dates.parse(text, order)
        except BadValue as why:
            raise BadValue(f"the date {quoted(text)} {why}") from None

    def time(self) -> dt.time | None:
        text = self["time"]
        for word, half in (("上午", "AM"), ("下午", "PM")):
            text = f"{text.replace(word, '')} {half}" if word in text else text
        with suppress(BadValue):
            return cells.time(text)
        return None

    def identity(self, birth_date: dt.date | None) -> Identity:
        family, _, given = self["name"].replace("，", ",").partition(",")
        return Identity(
            patient_id=self["id"],
            family_name=family.strip(),
            given_name=given.strip(),
            birth_date=birth_date,
            sex={"男": "M", "女": "F"}.get(self["sex"][:1]) or cells.sex(self["sex"]),
        )
