"""Tables with a header, as people save them.

    table = open_table(data, ("patient", "eye", "date"), date_order=date_order)
    visits, problems = table.parse(lambda row: (row.identifier("patient"), row.eye(), row.date("date")))

Columns are known by `column_key`, so "Birth Date" is `birth_date` and "Age (years)" is `age`.
"""

import datetime as dt
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from math import inf
from typing import TypeVar

from clinic.readers import cells, dates, limits
from clinic.readers.cells import BadValue, quoted
from clinic.readers.contents import DateOrder, Problem, Refused
from clinic.readers.table_files import Sheet, candidate_sheets
from ml.exams import Side

T = TypeVar("T")

ALIASES = {
    **dict.fromkeys(("patient_id", "patientid", "patid", "mrn"), "patient"),
    **dict.fromkeys(("dob", "date_of_birth", "birthdate"), "birth_date"),
    **dict.fromkeys(("exam_date", "examdate", "test_date", "visit_date", "capture_date"), "date"),
    **dict.fromkeys(("exam_time", "examtime", "test_time", "capture_time"), "time"),
    **dict.fromkeys(("last_name", "lastname", "surname"), "family_name"),
    **dict.fromkeys(("first_name", "firstname", "forename"), "given_name"),
    **dict.fromkeys(("patient_name", "patientname", "full_name"), "name"),
    "laterality": "eye",
    "gender": "sex",
}


def column_key(name: str) -> str:
    """A heading as the code knows it: lower case with underscores, less a final unit in brackets."""
    name = re.sub(r"(?<=.)[(\[][^()\[\]]*[)\]]$", "", cells.clean(name[:200]).lower())
    return re.sub(r"[\W_]+", "_", name).strip("_")


class Row:
    """One row of a table. Getters raise `BadValue` naming column and value; an absent column is empty."""

    __slots__ = ("cells", "line", "table")

    def __init__(self, table: "Table", line: int, texts: list[str]) -> None:
        self.table, self.line, self.cells = table, line, texts

    def text(self, column: str) -> str:
        at = self.table.columns.get(column)
        return "" if at is None else cells.plain_text(self.cells[at])

    def filled(self, column: str) -> bool:
        return self.text(column).lower() not in cells.MISSING

    def bad(self, column: str, why: str) -> BadValue:
        text = self.text(column)
        name = self.table.heading(column)
        return BadValue(f"column {name}: {quoted(text)} {why}" if text else f"column {name} is empty")

    def value(self, column: str, parse: Callable[[str], T]) -> T:
        try:
            return parse(self.text(column))
        except BadValue as why:
            raise self.bad(column, str(why)) from None

    def identifier(self, column: str = "patient") -> str:
        if not (text := self.value(column, cells.identifier)):
            raise self.bad(column, "is not an id")
        return text

    def names(self) -> tuple[str, str]:
        """The family and given names. One `name` column is split at its comma, or else kept whole."""
        family, given = self.text("family_name"), self.text("given_name")
        if not family and not given and self.filled("name"):
            family, _, given = self.text("name").partition(",")
        return family.strip(), given.strip()

    def eye(self, column: str = "eye") -> Side:
        return self.value(column, cells.eye)

    def number(self, column: str, low: float = -inf, high: float = inf) -> float | None:
        return self.value(column, lambda text: cells.within(cells.number(text), low, high))

    def fraction(self, column: str) -> float | None:
        if column in self.table.percent_columns and self.filled(column):
            return self.value(column, lambda text: cells.fraction(text.rstrip("% ") + "%"))
        value = self.value(column, cells.fraction)
        if value == 1 and not set(self.text(column)) & set("%/") and self.table.exceeds_one(column):
            raise self.bad(column, "may be 1% or 100%; write a percentage with its % sign")
        return value

    def date(self, column: str = "date", when: dates.When = "past") -> dt.date:
        """The column's date. `when="any"` allows the future. `AmbiguousDates` stops the whole table."""
        try:
            return self.table.date(self.text(column), when)
        except BadValue as why:
            raise self.bad(column, str(why)) from None

    def birth_date(self, column: str = "birth_date", tested: dt.date | None = None) -> dt.date | None:
        """The birth date, or None for a placeholder. `tested` settles the century of a year such as 25."""
        return self.value(column, lambda text: self.table.birth_date(text, tested))

    def time(self, column: str = "time", date_column: str = "date") -> dt.time | None:
        """The time of day, from its own column or from beside the date, where midnight means none."""
        if column in self.table.columns:
            return self.value(column, lambda text: cells.time(dates.split_clock(text)[1] or text))
        if ":" not in self.text(date_column):
            return None
        clock = self.value(date_column, lambda text: cells.time(dates.split_clock(text)[1]))
        return None if clock == dt.time() else clock


class Table:
    def __init__(
        self, sheet: Sheet, line: int, header: list[str], keys: list[str], date_order: DateOrder | None
    ) -> None:
        self.sheet, self.header_line, self.header = sheet, line, header
        self.columns = {key: at for at, key in enumerate(keys) if key}
        self.repeated = {key for at, key in enumerate(keys) if key and self.columns[key] != at}
        self.percent_columns = {key for key, at in self.columns.items() if "%" in header[at]}
        self.date_columns = [key for key in self.columns if "date" in key.split("_")]
        self.unread_sheets: list[str] = []
        self.stated_order = date_order
        self._dates: dict[tuple[str, str], dt.date] = {}
        self._births: dict[tuple[str, int | None], dt.date | None] = {}
        self._exceeds_one: dict[str, bool] = {}

    def heading(self, column: str) -> str:
        return cells.clean(self.header[self.columns[column]][:60]) if column in self.columns else column

    def forbid_repeats(self, columns: Collection[str]) -> None:
        if twice := sorted(self.repeated.intersection(columns)):
            raise Refused(
                f"The header (row {self.header_line}) has more than one {twice[0]} column. Keep one."
            )

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        for line, texts in self.sheet.rows():
            limits.check_time()
            if line > self.header_line and texts != self.header:  # pasted exports repeat the header
                yield line, texts

    def _column_texts(self, columns: Sequence[str]) -> Iterator[tuple[str, str]]:
        places = [(key, self.columns[key]) for key in columns if key in self.columns]
        seen = set()
        for line, texts in self._records():
            for key, at in places:
                if at < len(texts) and texts[at] not in seen:
                    seen.add(texts[at])
                    yield f"row {line}, column {self.heading(key)}", cells.plain_text(texts[at])

    @cached_property
    def date_order(self) -> DateOrder:
        return dates.settle_order(self._column_texts(self.date_columns), self.stated_order)

    def date(self, text: str, when: dates.When) -> dt.date:
        if (day := self._dates.get((text, when))) is None:
            day = self._dates[text, when] = dates.parse(text, self._order_for(text), when)
        return day

    def birth_date(self, text: str, tested: dt.date | None) -> dt.date | None:
        key = text, tested.year if tested else None
        if key not in self._births:
            self._births[key] = dates.birth_date(text, self._order_for(text), tested)
        return self._births[key]

    def _order_for(self, text: str) -> DateOrder | None:
        return self.date_order if dates.needs_order(text) else None

    def exceeds_one(self, column: str) -> bool:
        if column not in self._exceeds_one:
            bare = (re.fullmatch(r"(\d{1,3})(?:[.,]\d*)?", text) for _, text in self._column_texts([column]))
            self._exceeds_one[column] = any(match and int(match[1]) > 1 for match in bare)
        return self._exceeds_one[column]

    def _row(self, line: int, texts: list[str]) -> Row:
        width = len(self.header)
        if self._swallows_rows(texts):
            raise BadValue("a quotation mark is never closed, so rows below it could not be read")
        if self.sheet.separator and any(map(str.strip, texts[width:])):
            raise BadValue(
                f"the row has {len(texts)} cells and the header {width}; "
                "look for a separator or a decimal comma inside a value"
            )
        if len(texts) < width:
            if line == self.unfinished_line:
                raise BadValue(f"the file is cut short here, after {len(texts)} of {width} cells")
            texts = texts + [""] * (width - len(texts))
        return Row(self, line, texts)

    def _swallows_rows(self, texts: list[str]) -> bool:
        """Two stray quotation marks in one column would join one row's start to a later row's end."""
        separator, width = self.sheet.separator, len(self.header)
        joined = "".join(texts)
        if not separator or not ("\n" in joined or "\r" in joined):
            return False
        return len(texts) < width or joined.count(separator) >= width - 1

    @cached_property
    def unfinished_line(self) -> int:
        return max((line for line, _ in self.sheet.rows()), default=0) if self.sheet.ends_abruptly else 0

    def parse(self, read_row: Callable[[Row], T]) -> tuple[list[T], list[Problem]]:
        """`read_row` of every row. One that raises `BadValue` becomes a problem, and the others are kept."""
        results = []
        problems = [
            Problem(f"The sheet {quoted(name)} was not read. Save it as a file of its own.")
            for name in self.unread_sheets
        ]
        for line, texts in self._records():
            try:
                results.append(read_row(self._row(line, texts)))
            except BadValue as why:
                at = self.columns.get("patient", len(texts))
                problems.append(Problem(str(why), line, cells.plain_text("".join(texts[at : at + 1]))[:200]))
        return results, problems


def find_table(
    candidates: Sequence[Sheet],
    is_header: Callable[[set[str]], object],
    *,
    aliases: Mapping[str, str] | None = None,
    date_order: DateOrder | None = None,
) -> Table | None:
    """The table under the first row whose column keys satisfy `is_header`."""
    known = ALIASES | dict(aliases or {})
    found = []
    for sheet in candidates:
        for line, header in islice(sheet.rows(), limits.TITLE_ROWS + 1):
            if len(header) > limits.TABLE_COLUMNS:
                raise Refused(f"Row {line} has more than the limit of {limits.TABLE_COLUMNS:,} columns.")
            own = [name and column_key(name) for name in header]
            present = set(own)
            keys = [key if known.get(key, key) in present else known[key] for key in own]
            if is_header(set(keys)):
                found.append(Table(sheet, line, header, keys, date_order))
                break
        if found and not sheet.name:
            break
    if not found:
        return None
    found[0].unread_sheets = [other.sheet.name for other in found[1:]]
    return found[0]


def open_table(
    data: bytes,
    needs: Collection[str],
    *,
    aliases: Mapping[str, str] | None = None,
    dates_in: Sequence[str] = (),
    date_order: DateOrder | None = None,
) -> Table:
    """A CSV or xlsx table that has the columns in `needs`, or `Refused`.

    `aliases` maps other column keys to yours. `dates_in` names date columns without "date" in their name.
    """
    candidates = candidate_sheets(data)
    table = find_table(candidates, set(needs).issubset, aliases=aliases, date_order=date_order)
    if table is None:
        near = find_table(candidates, set(needs).intersection, aliases=aliases)
        lacking = [name for name in needs if not near or name not in near.columns]
        raise Refused(
            f"The table has no column named {' or '.join(lacking)}. "
            f"It must be a CSV or xlsx file whose header row has {', '.join(needs)}."
        )
    table.forbid_repeats(needs)
    table.date_columns += dates_in
    return table
