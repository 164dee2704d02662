"""The report as PDF/A. Its text reaches Typst as data, never as markup."""

import re
import subprocess
import sys
import unicodedata
from dataclasses import asdict
from functools import cache
from pathlib import Path

import msgspec

from clinic.charts import field_maps
from clinic.charts.palette import TOKENS
from clinic.records.tags import day
from clinic.reports.direction import kept_in_order
from clinic.reports.report import Report

HERE = Path(__file__).parent
FONTS = sorted((HERE / "fonts").glob("*.ttf"), key=lambda path: ("Liberation" not in path.name, path.name))
# Our own symbols: in Liberation Sans, or in the DejaVu Sans Mono that is built into Typst.
UNUSUAL = re.compile(r"[^\n\t -~µ·×°–−“”…●■◆▲✱✚⚑]")


@cache
def _characters(font: Path) -> frozenset[int]:
    from fontTools.ttLib import TTFont

    with TTFont(font, lazy=True) as opened:
        return frozenset(opened.getBestCmap())


def _drawable(found: re.Match[str]) -> str:
    """A character that no font has is spelt out by its number, so that it cannot vanish from a name."""
    character = found[0]
    category = unicodedata.category(character)
    if character.isspace() or category == "Cc":
        return " "
    if category == "Cf":  # invisible, but joiners shape a word
        return character if character in "\u200c\u200d" else ""
    if category != "Co" and any(ord(character) in _characters(font) for font in FONTS):
        return character
    return f"[U+{ord(character):04X}]"


def _printable(value: object) -> object:
    if isinstance(value, str):
        # The slice makes a plain string of a safe one, which msgspec would refuse.
        drawable = kept_in_order(UNUSUAL.sub(_drawable, value[:]))
        return drawable.replace('font-family="Helvetica,', 'font-family="Liberation Sans,')
    if isinstance(value, dict):
        return {name: _printable(each) for name, each in value.items()}
    return [_printable(each) for each in value] if isinstance(value, list | tuple) else value


def write_pdf(report: Report) -> bytes:
    legend = (*field_maps.probability_legend(), *field_maps.events_legend())
    data = asdict(report.contents) | {
        "issued": f"{day(report.issued.date(), report.clinic)}, {report.issued:%H:%M %Z}",
        "paper": "us-letter" if report.clinic.date_order == "mdy" else "a4",
        "legend": legend,
        "colours": TOKENS,
    }
    return subprocess.run(
        [sys.executable, "-P", HERE / "typeset.py", str(int(report.issued.timestamp()))],
        input=msgspec.json.encode(_printable(data)),
        capture_output=True,  # its errors can quote the report, so they stay out of the log
        check=True,
        timeout=60,
    ).stdout
