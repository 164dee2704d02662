"""Topcon's Hood report: one eye's RNFL quadrants and clock hours. It prints no average.

Places are fractions of an A4 page on its side, as measured on a Triton report of a right eye.
"""

import re

from clinic.readers.printouts import dials, recognise
from clinic.readers.printouts.geometry import Anchor, Box, Frame
from clinic.readers.printouts.report import ABSENT, Part, Value
from clinic.readers.printouts.sheet import Sheet
from clinic.readers.printouts.words import Words

A4_ON_SIDE = 210 / 297
LEAST_WIDTH = 680  # pixels across the whole page
DIGIT, RADIUS = 0.007, 0.030  # of the page's width
# Each label's left edge and its line, where they are known.
LABELS = {
    "3D Wide": (0.031, 0.041), "ID": (0.031, 0.098), "Name": (0.031, 0.126), "Ethnicity": (0.50, None),
    "Gender": (0.50, None), "DOB": (0.50, None), "Technician": (0.735, None), "Fixation": (0.735, None),
    "Print Date": (0.735, 0.063), "Image Quality": (None, 0.164), "Capture Date": (0.104, 0.190),
}  # fmt: skip
_EYE = re.compile(r"[O0]([DS]) ?[(\[]?([RL])[)\]]?")


def is_hood_report(words: Words) -> bool:
    """Its title may be cropped off with the name. A Spectralis's has both views too, but other labels."""
    untitled = all(words.mention(label) for label in ("Retina View", "Field View", "Capture Date"))
    return untitled or words.mention("Hood report", "with VF test points")


def _eye(words: Words) -> Value:
    for phrase in words.phrases:
        for count in 1, 2:
            if match := _EYE.fullmatch("".join(word.text for word in phrase[:count])):
                agree = match[1] + match[2] in ("DR", "SL")
                return Value(f"O{match[1]}", "" if agree else "The eye's two names differ.", phrase[0].box)
    return Value(doubt=ABSENT)


def _frame(sheet: Sheet) -> Frame:
    found = [(place, box) for label, place in LABELS.items() if (box := sheet.words.find(label))]
    across = [Anchor(x, box.left) for (x, _), box in found if x]
    down = [Anchor(y, box.y) for (_, y), box in found if y]
    far_apart = len(across) > 1 and max(across).stated - min(across).stated > 0.3
    if far_apart and (frame := Frame.fitted(across, down, A4_ON_SIDE)):
        return frame
    # Without its heading, the picture is taken to span the page and to end where that does.
    height, width = sheet.pixels.shape[:2]
    frame = Frame(0, height - width * A4_ON_SIDE, width, width * A4_ON_SIDE)
    return frame.pinned((0, down[0].stated), (0, down[0].found)) if down else frame


def _pies(sheet: Sheet, frame: Frame) -> tuple[Box | None, Box | None]:
    """The quadrant pie stands right above the clock pie. The report of a left eye may have them elsewhere."""
    radius, apart = RADIUS * frame.width, 0.132 * frame.height
    for x in 0.544, 0.456:
        if first := dials.find(sheet, frame.point(x, 0.815), radius, 0.1 * frame.height + radius / 2):
            for way in 1, -1:
                if second := dials.find(sheet, (first.x, first.y + way * apart), first.width / 2, radius / 2):
                    return (first, second) if way == 1 else (second, first)
    return None, None


def _quality(sheet: Sheet, frame: Frame) -> Value:
    """It stands in a tight frame, whose side can pass for a 1."""
    if not (label := sheet.words.find("Image Quality")):
        return Value(doubt=ABSENT)
    beside = [word.box.x for word in sheet.words.after(label, 4)[:1] if re.search(r"\d", word.text)]
    place = beside[0] if beside else label.right + 0.015 * frame.width, label.y
    return dials.numbers(sheet, {"quality": place}, DIGIT * frame.width, [])["quality"]


def read(sheet: Sheet) -> list[Part]:
    words, frame = sheet.words, _frame(sheet)
    sheet.require(frame.width, LEAST_WIDTH)
    quadrants, clock = _pies(sheet, frame)
    if not quadrants:
        return []
    eye, temporal = _eye(words), dials.temporal_hour(sheet, quadrants)
    if temporal != dials.TEMPORAL_HOUR.get(eye.text) and (temporal or eye.text != "OD"):
        # No real left eye's report has been seen, so its mirror is believed only if the letters show it.
        side = "left" if (temporal or dials.TEMPORAL_HOUR.get(eye.text)) == 9 else "right"
        eye = eye.doubted(f"Check the eye, and that the pie has its T on the {side}.")
    values, colours = dials.pies(sheet, quadrants, clock, 1.35, DIGIT * frame.width)
    taken = words.after(words.find("Capture Date"))
    heading = {
        "eye": eye,
        "date": recognise.from_words(sheet, taken[:1], recognise.DATE),
        "quality": _quality(sheet, frame),
    }
    if taken[1:] and recognise.TIME(taken[1].text):
        heading["time"] = recognise.from_words(sheet, taken[1:2], recognise.TIME)
    evidence = {"temporal_hour": str(temporal)} if temporal else {}
    return [
        Part(
            kind="rnfl",
            device="Topcon",
            values=heading | values,
            evidence=evidence,
            either_eye=True,
            colours=colours,
        )
    ]
