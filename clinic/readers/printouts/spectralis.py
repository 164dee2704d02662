"""Spectralis "RNFL Single Exam Report": each eye's mean and six sectors, found by their letters."""

import re
from typing import NamedTuple

from clinic.readers.printouts import dials, recognise
from clinic.readers.printouts.geometry import Box
from clinic.readers.printouts.recognise import shaped
from clinic.readers.printouts.report import ABSENT, Part, Value
from clinic.readers.printouts.sheet import Sheet
from clinic.readers.printouts.words import Word, Words

LEAST_CHART = 75  # pixels from a chart's upper letters to its lower ones: a page 875 wide
CLASSIC_MM = "3.45"  # the 12-degree circle
QUALITY = shaped(r"(\d\d?)(?:\[.*)?")


class Chart(NamedTuple):
    letters: dict[str, Box]  # "ts", "ns", "ti" and "ni"

    @property
    def box(self) -> Box:
        return Box.around(self.letters.values())

    @property
    def eye(self) -> str:
        """Temporal is on the left of a right eye's chart."""
        return "OD" if self.letters["ts"].x < self.letters["ns"].x else "OS"


def is_rnfl_report(words: Words) -> bool:
    """The rim width report has the same chart, with other numbers in it."""
    return (
        words.mention("Single Exam Report")
        and words.mention("RNFL")
        and not words.mention("Rim Width", "MRW")
    )


def _charts(words: Words) -> list[Chart]:
    charts = []
    for ts in words.every("TS"):
        beside = [
            box for box in words.every("NS") if box.level_with(ts) and abs(box.x - ts.x) < 8 * ts.height
        ]
        if not beside:
            continue
        letters = {"ts": ts, "ns": min(beside, key=lambda box: abs(box.x - ts.x))}
        apart = abs(letters["ns"].x - ts.x)
        for name, above in ("ti", ts), ("ni", letters["ns"]):
            column = Box(above.x - apart / 3, above.y + apart, above.x + apart / 3, above.y + 4 * apart)
            if box := next(filter(column.holds, words.every(name)), None):
                letters[name] = box
        if lower := letters.get("ti") or letters.get("ni"):  # a picture may lose one of them
            letters["ti"], letters["ni"] = (letters[name].moved(0, lower.y - ts.y) for name in ("ts", "ns"))
            charts.append(Chart(letters))
    return sorted(charts, key=lambda chart: chart.box.x)


def _sectors(sheet: Sheet, words: Words, chart: Chart) -> dict[str, Value]:
    """Each value stands right under its letters, and above a normal value or a percentile in brackets."""
    span = chart.letters["ti"].y - chart.letters["ts"].y
    way = 1 if chart.eye == "OS" else -1
    places = {name: (box.x, box.y) for name, box in chart.letters.items()}
    for name, across in ("g", 0), ("t", way), ("n", -way):
        places[name] = chart.box.x + across * 0.55 * span, chart.box.y
    values = {}
    for name, (x, y) in places.items():
        under = words.inside(Box(x - 0.17 * span, y + 0.04 * span, x + 0.17 * span, y + 0.22 * span))
        numbers = sorted(
            (word for word in under if not re.search(r"[()%]", word.text)), key=lambda w: w.box.y
        )
        values["rnfl_g" if name == "g" else f"sector_{name}"] = recognise.from_words(
            sheet, numbers[:1], recognise.WHOLE
        )
    return values


def _quality(words: Words, chart: Chart, middle: float | None) -> list[Word]:
    """It is in the caption of the B-scan on the chart's side of the page."""
    own = [
        box for box in words.every("Q") if middle is None or (box.x < middle * 1.1) == (chart.box.x < middle)
    ]
    return words.after(own[0], 2)[:1] if len(own) == 1 else []


def _recognised(sheet: Sheet) -> Words:
    """The charts are in the page's lower corners, in print that needs a closer look."""
    height, width = sheet.pixels.shape[:2]
    corners = [Box(left * width, 0.7 * height, (left + 0.36) * width, 0.95 * height) for left in (0, 0.64)]
    close = [word for corner in corners for word in sheet.words_close_up(corner).all]
    return Words([*sheet.words_where(lambda line: line.y < 0.7 * height).all, *close])


def read(sheet: Sheet) -> list[Part]:
    in_text = bool(_charts(sheet.text))
    words = sheet.text if in_text else _recognised(sheet)
    charts, headings = _charts(words), {eye: words.every(eye) for eye in ("OD", "OS")}
    circles = set(re.findall(r"(?<![\d.])(3[.,]5|4[.,][17]) ?mm", words.text))
    if re.search(r"\b12[.,]0 ?°", words.text) or not circles:
        circles = {CLASSIC_MM}  # its caption also gives this eye's own size in millimetres
    middle = None
    if all(headings.values()):
        left, right = min(box.x for box in headings["OD"]), max(box.x for box in headings["OS"])
        middle = (left + right) / 2
        charts = [chart for chart in charts if abs(chart.box.x - middle) > (right - left) / 8]  # no asymmetry
    if len(circles) > 1 or len({chart.eye for chart in charts}) < len(charts):
        return []
    parts = []
    for chart in charts:
        if not in_text:
            sheet.require(chart.letters["ti"].y - chart.letters["ts"].y, LEAST_CHART)
        headed = headings[chart.eye] and (middle is None or (chart.box.x < middle) == (chart.eye == "OD"))
        values = {
            "eye": Value(chart.eye, "" if headed else ABSENT),
            "date": recognise.from_words(sheet, words.after(words.label("Exam."), 12)[:1], recognise.DATE),
            "quality": recognise.from_words(sheet, _quality(words, chart, middle), QUALITY),
        }
        sectors = _sectors(sheet, words, chart)
        pixels = sheet.drawn if in_text else sheet.pixels
        colours = {name: dials.colour(pixels, value.box) for name, value in sectors.items() if value.box}
        parts.append(
            Part(
                kind="rnfl",
                device="Spectralis",
                values=values | sectors,
                evidence={"circle_mm": min(circles).replace(",", ".")},
                colours={name: colour for name, colour in colours.items() if colour not in ("white", "grey")},
            )
        )
    return parts
