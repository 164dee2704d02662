"""Humphrey Single Field Analysis as a picture, from an HFA3 or an HFA II."""

import re
from difflib import get_close_matches
from itertools import takewhile

import numpy as np

from clinic.readers import perimetry
from clinic.readers.printouts import fields, plots, recognise, thresholds
from clinic.readers.printouts.geometry import Box
from clinic.readers.printouts.recognise import one_of, shaped
from clinic.readers.printouts.report import ABSENT, UNREAD, Part, Value
from clinic.readers.printouts.sheet import Sheet
from clinic.readers.printouts.words import Word, Words, joined, key_of

LEAST_PLOT = 130  # pixels across the total deviation plot: a page about 650 wide
RATE = shaped(r"(\d{1,3}%|\d\d?/\d\d?|N/A)(?:[xX×]{1,2})?")
SETTINGS = {
    "date": ("Date", recognise.DATE),
    "time": ("Time", recognise.TIME),
    "age": ("Age", recognise.WHOLE),
    "strategy": ("Strategy", one_of(fields.STRATEGIES)),
    "stimulus": ("Stimulus", one_of(fields.STIMULI)),
    "duration": ("Test Duration", shaped(r"(\d\d?:[0-5]\d)")),
    "fixation_losses": ("Fixation Losses", RATE),
    "false_positives": ("False POS Errors", RATE),
    "false_negatives": ("False NEG Errors", RATE),
}
INDICES = {
    "vfi": shaped(r"(100|\d\d?)%"),
    "md": shaped(r"(?:\+|(-))?(\d\d?)[.,](\d\d)(?:dB)?", r"\1\2.\3"),
    "psd": shaped(r"(\d\d?)[.,](\d\d)(?:dB)?", r"\1.\2"),
}
BAND = shaped(r"P[<(](10|5|2|1|0[.,]5)%", r"<\1%")
EYE_NAMES = {"OD": "OD", "OS": "OS", "Right": "OD", "Left": "OS"}


def is_single_field(words: Words) -> bool:
    """Overview and progression pages have several tests. A very poor field's page also mentions the plot."""
    own = words.mention("Single Field Analysis") or (
        words.mention("Fixation Monitor") and words.mention("Total Deviation")
    )
    captions = [phrase for phrase in words.phrases if key_of(joined(phrase)) == key_of("Total Deviation")]
    return own and sum(not phrase[-1].text.endswith(".") for phrase in captions) <= 1


def _stated_eye(sheet: Sheet, words: Words) -> Value:
    named = words.after(words.find("Eye"), 2)[:1]
    if not named and (title := words.find("Single Field Analysis")):
        before = Box(title.left - 4 * title.height, title.top, title.left, title.bottom)
        named = [word for word in words.inside(before) if one_of(["OD", "OS"])(word.text)]
    value = recognise.from_words(sheet, named, one_of(list(EYE_NAMES)))
    return Value(EYE_NAMES.get(value.text, ""), value.doubt, value.box)


def _index_label(words: Words, name: str) -> Box | None:
    """An HFA3 writes "MD24-2:", whose -2 is no value."""
    for phrase in words.phrases:
        for count in 3, 2, 1:
            text = (
                "".join(word.text for word in phrase[:count])
                .upper()
                .replace("VF1", "VFI")
                .replace("VFL", "VFI")
            )
            if re.fullmatch(rf"{name.upper()}(\d[\dO]-?2)?[:;.]?", text):
                return Box.around(word.box for word in phrase[:count])
    return None


def _hemifield(words: Words, label: Box) -> list[Word]:
    """Beside its label or under it, and perhaps on two lines."""
    first = words.after(label)
    start = first[0].box if first else label
    for phrase in words.phrases:
        under = 0.5 < (phrase[0].box.y - label.y) / label.height < 1.8
        if under and abs(phrase[0].box.left - start.left) < label.height and phrase[0].text[0].isalpha():
            return first if one_of(fields.HEMIFIELD)(joined(first)) else first + phrase
    return first


def _indices(sheet: Sheet, total: Box, pattern: str) -> tuple[dict[str, Value], dict[str, str]]:
    """They stand to the right of the deviation plots."""
    region = Box(
        total.x + 2.1 * total.width, total.top - total.height / 8, np.inf, total.bottom + total.height
    )
    words = sheet.words_where(region.holds)
    values, bands = {}, {}
    for name, form in INDICES.items():
        label = _index_label(words, name)
        if not label and name == "vfi" and (pattern == "10-2" or "%" not in re.sub(r"P.*", "", words.text)):
            continue  # older software has none
        after = words.after(label, 5)
        number = list(takewhile(lambda word: not re.match("[P<?]", word.text), after))
        values[name] = recognise.from_words(sheet, number, form)
        if name != "vfi" and len(after) > len(number):
            band = recognise.from_words(sheet, after[len(number) :], BAND)
            bands[f"{name}_p"] = "" if band.doubt else str(perimetry.probability(band.text))
    if label := _index_label(words, "ght"):
        verdict = _hemifield(words, label)
        # So few verdicts are possible, and so unlike, that one reading is enough.
        text = "".join(get_close_matches(joined(verdict).lower(), fields.HEMIFIELD, 1, 0.9))
        values["ght"] = Value(text, "" if text else UNREAD, Box.around([label, *(w.box for w in verdict)]))
    elif pattern != "10-2":
        values["ght"] = Value(doubt=ABSENT)
    return values, bands


def read(sheet: Sheet) -> list[Part]:
    if not (found := plots.find(sheet)):
        return []
    total = found[1]
    sheet.require(total.axes.width, LEAST_PLOT)
    above = sheet.words_where(lambda line: line.y < found[0].axes.top + found[0].pitch)
    grids, stated = thresholds.grids_like(total), _stated_eye(sheet, above)
    if not grids:
        return []
    pattern, eye = next((grid for grid in grids if grid[1] == stated.text), grids[0])
    titled = re.search(r"(24|30|10) ?- ?2 ?T", above.text)
    if (
        above.mention("24-2C")
        or (stated.text not in ("", eye) and not stated.doubt)
        or (titled and f"{titled[1]}-2" != pattern)
    ):
        return []  # a 24-2C has points between the cells; the others are mirrored, or not what they seem
    if len(grids) > 1 and (pattern != "10-2" or not stated.text):
        return []
    values = {"eye": Value(eye, box=stated.box) if len(grids) == 1 else stated}
    for name, (label, form) in SETTINGS.items():
        # The lowest, since a "Date of Birth" stands above the test's.
        values[name] = recognise.from_words(sheet, above.after([None, *above.every(label)][-1]), form)
    if values["stimulus"].chances.get("III, White", 0) > 0.5:
        # Its strokes are hard to count, but a Humphrey prints no deviations for sizes I and II.
        values["stimulus"] = Value("III, White", box=values["stimulus"].box)
    elif values["stimulus"].text not in ("V, White", "V, Blue"):
        values["stimulus"] = values["stimulus"].doubted("This stimulus is unusual.")
    background = joined(above.after(above.find("Background")))
    if values["stimulus"].text.endswith("White") and not re.match(r"3[1lI]\W?5", background):
        values["stimulus"] = values["stimulus"].doubted("Confirm this only if the background is 31.5 asb.")
    indices, bands = _indices(sheet, total.axes, pattern)
    retested = not values["strategy"].text.startswith("SITA")
    points, evidence = thresholds.read(found, pattern, eye, retested=retested)
    return [
        Part(
            kind="field",
            device="HFA",
            values=values | indices | points,
            evidence=evidence | bands,
            either_eye=len(grids) > 1,
        )
    ]
