"""Pies and rings: where they are, the numbers round or in them, and their colours."""

from collections.abc import Mapping

import cv2
import numpy as np

from clinic.readers.printouts import recognise
from clinic.readers.printouts.geometry import Box, Point, on_dial
from clinic.readers.printouts.report import UNREAD, Value
from clinic.readers.printouts.sheet import DARK, Sheet
from clinic.readers.printouts.straighten import weakest_channel

SEARCH_RADIUS = 24  # pixels, at the size at which a dial is looked for
LEAST_EDGE = 0.4  # of a whole, sharp outline
TEMPORAL_HOUR = {"OD": 9, "OS": 3}


def _enclosed(paper: np.ndarray, least: float, most: float) -> np.ndarray:
    """True on each patch of paper that has print all round it, and an area within these limits."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(paper.astype(np.uint8), connectivity=4)
    inner = (least <= stats[:, cv2.CC_STAT_AREA]) & (stats[:, cv2.CC_STAT_AREA] <= most)
    inner[np.concatenate([labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = False
    return inner[labels] & paper


def find(sheet: Sheet, near: Point, radius: float, reach: float, flat: float = 1.0) -> Box | None:
    """The dial of about this radius whose centre is within `reach`. `flat` is its height over its width."""
    window = Box.at(*near, 0, 0).grown(reach + 1.4 * radius).within(sheet.pixels)
    if min(window.width, window.height) < 1.5 * radius * flat:
        return None
    across = SEARCH_RADIUS / radius
    down = across / flat
    light = weakest_channel(window.cut(sheet.pixels))
    printed = np.clip((245 - light.astype(np.float32)) / 40, 0, 1)
    # Wedges above normal are white, and their outline may be faint.
    printed[_enclosed(light > 242, least=0.05 * radius**2, most=2 * radius**2)] = 1
    small = cv2.resize(printed, None, None, across, down, cv2.INTER_AREA)
    slopes = [cv2.Sobel(small, cv2.CV_32F, *axis) / 4 for axis in ((1, 0), (0, 1))]
    best, found = LEAST_EDGE, None
    for size in np.arange(0.76 * SEARCH_RADIUS, 1.26 * SEARCH_RADIUS, 0.75):
        y, x = np.mgrid[-int(size) - 2 : int(size) + 3, -int(size) - 2 : int(size) + 3].astype(np.float32)
        distance = np.maximum(np.hypot(x, y), 1)
        ring = np.maximum(1 - np.abs(distance - size), 0)
        # All round a dial's edge, print gives way to paper as one moves outward.
        edge = -sum(
            cv2.filter2D(slope, -1, ring * part / distance / ring.sum(), borderType=cv2.BORDER_CONSTANT)
            for slope, part in zip(slopes, (x, y), strict=True)
        )
        _, score, _, (column, row) = cv2.minMaxLoc(np.asarray(edge))
        if score > best:
            centre = window.left + (column + 0.5) / across, window.top + (row + 0.5) / down
            best, found = score, Box.at(*centre, 2 * float(size) / across, 2 * float(size) / down)
    return found


def _marks(ink: np.ndarray, tallest: float) -> tuple[np.ndarray, dict[int, Box]]:
    """Each connected mark that could be a digit or a run of digits."""
    dark = ink > 0.4 * np.percentile(ink[ink > 40], 90) if (ink > 40).any() else ink > 40
    _, labels, stats, _ = cv2.connectedComponentsWithStats(dark.astype(np.uint8))
    boxes = {at: Box(x, y, x + w, y + h) for at, (x, y, w, h, _) in enumerate(stats.tolist()) if at}
    return labels, {at: box for at, box in boxes.items() if box.height <= tallest}


def _number(ink: np.ndarray, own: np.ndarray, place: Point, digit: float) -> tuple[np.ndarray, Box] | None:
    """The ink of the one number at a place, out of all that lies nearest to it."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(own.astype(np.uint8))
    boxes = {at: Box(x, y, x + w, y + h) for at, (x, y, w, h, _) in enumerate(stats.tolist()) if at}
    boxes = {at: box for at, box in boxes.items() if box.height < 1.6 * digit}  # not a frame round it
    tall = [box for box in boxes.values() if box.height > 0.6 * digit]
    if not tall:
        return None
    boxes = {at: box for at, box in boxes.items() if max(box.width, box.height) > 0.25 * digit}  # nor a speck
    whole = min(tall, key=lambda box: np.hypot(box.x - place[0], 2 * (box.y - place[1])))
    for box in sorted(boxes.values(), key=lambda box: abs(box.x - whole.x)):  # a thin digit may be in pieces
        both = Box.around([whole, box])
        touching = both.width - whole.width - box.width < 0.55 * digit
        if touching and both.height < max(1.25 * digit, whole.height + 1) and both.width < 3.1 * digit:
            whole = both
    mask = np.isin(labels, [at for at, box in boxes.items() if whole.grown(1).holds(box)])
    reach = round(digit / 8) * 2 + 1
    return np.where(cv2.dilate(mask.astype(np.uint8), np.ones((reach, reach), np.uint8)), ink, 0), whole


def _with_outline(sheet: Sheet, dial: Box, digit: float) -> Box:
    """Grown until its edge runs clear of its own outline."""
    height, width = sheet.ink.shape
    for _ in range(round(0.4 * digit)):
        dial = dial.grown(1)
        x, y = np.array([on_dial(dial, hour, 1) for hour in np.arange(0, 12, 0.1)], int).T
        if np.mean(sheet.ink[y.clip(0, height - 1), x.clip(0, width - 1)] > DARK) < 0.1:
            break
    return dial


def numbers(sheet: Sheet, places: Mapping[str, Point], digit: float, blank: list[Box]) -> dict[str, Value]:
    """The whole number nearest each place. `digit` is about a digit's height; `blank` are dials to ignore.

    Neighbouring numbers may all but touch, so each is lifted off the page before it is read.
    """
    window = Box.around(Box.at(*place, 6 * digit, 4 * digit) for place in places.values()).within(sheet.ink)
    ink = window.cut(sheet.lettering).copy()
    for dial in (_with_outline(sheet, dial, digit) for dial in blank):
        centre = dial.x - window.left, dial.y - window.top
        cv2.ellipse(ink, (centre, (dial.width, dial.height), 0), (0,), -1)
    centres = np.array(list(places.values())) - (window.left, window.top)
    labels, marks = _marks(ink, 2.6 * digit)
    close = [
        box.height
        for box in marks.values()
        if box.height > 0.45 * digit and np.hypot(*(centres - (box.x, box.y)).T).min() < 1.2 * digit
    ]
    digit = float(np.percentile(close, 60)) if close else digit
    owners = np.full(ink.shape, -1)
    for at in marks:
        rows, columns = np.nonzero(labels == at)
        nearest = np.hypot(columns[:, None] - centres[:, 0], 1.6 * (rows[:, None] - centres[:, 1])).argmin(
            axis=1
        )
        votes = np.bincount(nearest)
        one_number = marks[at].height < 1.25 * digit and marks[at].width < 2.9 * digit
        owners[rows, columns] = votes.argmax() if one_number else nearest
    values = {}
    for at, (name, place) in enumerate(places.items()):
        cell = Box.at(centres[at, 0], centres[at, 1], 5.4 * digit, 3.2 * digit).within(ink)
        inner = centres[at, 0] - cell.left, centres[at, 1] - cell.top
        if (
            cell.width
            and cell.height
            and (found := _number(cell.cut(ink), cell.cut(owners) == at, inner, digit))
        ):
            box = found[1].moved(window.left + cell.left, window.top + cell.top)
            values[name] = recognise.from_ink(found[0], recognise.WHOLE, box)
        else:
            values[name] = Value(doubt=UNREAD, box=Box.at(*place, 2 * digit, digit))
    return values


def colour(pixels: np.ndarray, box: Box) -> str:
    """The device's colour behind the print in this box, or nothing if it is none of them."""
    patch = box.cut(pixels).reshape(-1, 3).astype(int)
    if not len(patch):
        return ""
    light = patch.sum(axis=1)
    red, green, blue = np.median(patch[light >= np.median(light)], axis=0)
    if max(red, green, blue) - min(red, green, blue) < 20:
        return "white" if green > 238 else "grey" if 170 < green < 228 else ""
    if green > max(red, blue) + 35:
        return "green"
    if red > max(green, blue) + 45:
        return "red"
    return "yellow" if min(red, green) > blue + 70 and abs(red - green) < 25 else ""


def temporal_hour(sheet: Sheet, pie: Box) -> int | None:
    """3 or 9, whichever side of a quadrant pie has the letter T; None if the letters cannot be read."""
    letters = {}
    for hour in 3, 9:
        box = Box.at(*on_dial(pie, hour, 0.6), 0.36 * pie.width, 0.4 * pie.height)
        labels, marks = _marks(ink := box.cut(sheet.ink), 0.95 * box.height)
        inner = [
            at for at, mark in marks.items() if mark.top > 0 and mark.bottom < len(ink) and mark.left > 0
        ]
        letter = np.where(np.isin(labels, inner), ink, 0)
        value = recognise.from_ink(letter, recognise.shaped("([TN])", numeric=False), box)
        if value.chances.get(value.text, 0) > 0.6:
            letters[hour] = value.text
    sides = {hour if letter == "T" else 12 - hour for hour, letter in letters.items()}
    return sides.pop() if len(sides) == 1 else None


def pies(
    sheet: Sheet, quadrants: Box | None, clock: Box | None, out: float, digit: float
) -> tuple[dict[str, Value], dict[str, str]]:
    """The values and colours of an eye's quadrant and clock pies, whose numbers stand at `out` radii.

    Each is named by its hour on the page, whichever the eye.
    """
    wedges = {f"quadrant_{hour}": (quadrants, hour) for hour in (12, 3, 6, 9)}
    wedges |= {f"hour_{hour}": (clock, hour) for hour in range(1, 13)}
    values, colours, places = dict.fromkeys(wedges, Value(doubt=UNREAD)), {}, {}
    for name, (pie, hour) in wedges.items():
        if pie:
            places[name] = on_dial(pie, hour, out)
            beside_letter = hour + 0.8 if pie is quadrants else hour
            spot = Box.at(*on_dial(pie, beside_letter, 0.78), pie.width / 12, pie.width / 12)
            colours[name] = colour(sheet.pixels, spot)
    if places:
        values |= numbers(sheet, places, digit, [pie for pie in (quadrants, clock) if pie])
    return values, colours
