"""Says which of the values that a device's export should hold were not found in it.

This looks at what a reader returned, so it catches any cause: a renamed column, a moved element, a label in
another language. People's own tables hold what they choose, and are not judged.
"""

from collections import Counter
from collections.abc import Iterator

from clinic.readers.contents import Contents
from ml.exams import Exam, Field, MaculaScan, Printed, RnflScan

OWN_TABLES = ("exam-table", "visualfields-table", "uwhvf-table")


def _field(field: Field) -> Iterator[str]:
    if field.false_positives is None:
        yield "false positives, so reliability cannot be judged"
    if field.scale == "octopus":
        if field.maximum_asb is None:
            yield "maximum luminance, so such tests form a series of their own"
        return
    device = field.device or Printed()
    if field.stimulus == "III" and field.white_on_white:  # the perimeter analyses no others
        if device.md is None or device.psd is None:
            yield "MD or PSD from the perimeter"
        if field.db.size and device.total_deviation_db is None:
            yield "total deviation plot from the perimeter"


def _lacking(exam: Exam) -> Iterator[str]:
    if isinstance(exam, Field):
        yield from _field(exam)
    if isinstance(exam, RnflScan | MaculaScan) and exam.quality is None:
        yield "quality score, so a weak signal cannot be told"
    if isinstance(exam, RnflScan) and not exam.rim_width_um and not exam.unusable:
        if exam.circle_mm is None:
            yield "circle diameter, so such scans form a series of their own"
        if "g" not in exam.sectors_um and not exam.from_picture:  # a Hood report prints none
            yield "mean thickness"
        if exam.device == "Spectralis" and len(exam.sectors_um) < 7:
            yield "full set of six sectors"
        if exam.device != "Spectralis" and len(exam.quadrants_um) < 4:
            yield "full set of quadrants"
        if exam.device != "Spectralis" and exam.clock_hours_um is None:
            yield "clock hours that agree with the quadrants"
    if isinstance(exam, MaculaScan) and exam.gcipl_um and len(exam.gcipl_um.keys() - {"min"}) < 7:
        yield "full set of GCIPL sectors with their mean"


def warnings_on(contents: Contents) -> list[str]:
    """A sentence for each kind of value that some of the file's tests lack."""
    if contents.format in OWN_TABLES:
        return []
    counts = Counter(what for reading in contents.readings for what in _lacking(reading.exam))
    return [lack_warning(count, what) for what, count in counts.items()]


def lack_warning(tests: int, what: str) -> str:
    return f"{tests:,} {'test has' if tests == 1 else 'tests have'} no {what}."
