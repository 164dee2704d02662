"""A field as a Single Field Analysis, with each number and symbol where Zeiss's FORUM puts it."""

import zlib
from collections.abc import Mapping

import numpy as np

from clinic.readers.contents import Identity
from clinic.readers.perimetry import LEVELS, as_seen
from clinic.readers.sfa_plots import FORUM, Plot
from ml.exams import Field, Printed

WIDTH, HEIGHT = 595.5, 842.25
GREYSCALE = Plot(421.8, 312.6, 17.63)
_EM = {"-": 0.333, "<": 0.584}  # Helvetica's widths; a digit is 0.556
_INK = (0, 0.12, 0.3, 0.55, 1)  # how much of each probability symbol is black
FIXATION_TRIALS = 14


def _symbol(ink: float) -> bytes:
    dark = np.random.default_rng(0).random((12, 12)) < ink
    dark[5:7, 5:7] = True
    return np.where(dark, 0, 255).astype(np.uint8).repeat(2, 0).repeat(2, 1).tobytes()


def _stream(data: bytes, entries: str = "") -> bytes:
    packed = zlib.compress(data)
    return f"<<{entries}/Filter/FlateDecode/Length {len(packed)}>>stream\n".encode() + packed + b"\nendstream"


class Sheet:
    """One page, measured in points from its top left corner."""

    def __init__(self) -> None:
        self.steps = ["0.7 w"]

    def text(self, x: float, y: float, words: str, size: float = 9) -> None:
        code = words.encode("cp1252", "replace").hex()
        self.steps.append(f"BT /F {size} Tf {x:.2f} {HEIGHT - y - 0.35 * size:.2f} Td <{code}> Tj ET")

    def number(self, x: float, y: float, digits: str, size: float = 7) -> None:
        self.text(x - size * sum(_EM.get(letter, 0.556) for letter in digits) / 2, y, digits, size)

    def labelled(
        self, x: float, value_x: float, y: float, values: Mapping[str, str], step: float = 11
    ) -> None:
        for line, (label, value) in enumerate(values.items()):
            self.text(x, y + line * step, f"{label}:")
            self.text(value_x, y + line * step, value)

    def axes(self, plot: Plot) -> None:
        x, y, half = plot.x, HEIGHT - plot.y, 5 * plot.pitch
        self.steps.append(f"{x - half:.2f} {y:.2f} m {x + half:.2f} {y:.2f} l S")
        self.steps.append(f"{x:.2f} {y - half:.2f} m {x:.2f} {y + half:.2f} l S")

    def square(self, x: float, y: float, side: float, grey: float) -> None:
        self.steps.append(
            f"q {grey:.2f} g {x - side / 2:.2f} {HEIGHT - y - side / 2:.2f} {side} {side} re f Q"
        )

    def symbol(self, x: float, y: float, level: int, side: float = 7.3) -> None:
        self.steps.append(
            f"q {side} 0 0 {side} {x - side / 2:.2f} {HEIGHT - y - side / 2:.2f} cm /S{level} Do Q"
        )

    def pdf(self) -> bytes:
        images = "".join(f"/S{level} {6 + level} 0 R" for level in range(len(_INK)))
        image = "/Subtype/Image/Width 24/Height 24/ColorSpace/DeviceGray/BitsPerComponent 8"
        objects = [
            b"<</Type/Catalog/Pages 2 0 R>>",
            b"<</Type/Pages/Count 1/Kids[3 0 R]>>",
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {WIDTH} {HEIGHT}]/Contents 4 0 R"
            f"/Resources<</Font<</F 5 0 R>>/XObject<<{images}>>>>>>".encode(),
            _stream("\n".join(self.steps).encode()),
            b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
            *(_stream(_symbol(ink), image) for ink in _INK),
        ]
        out, table = b"%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
        for number, body in enumerate(objects, 1):
            table += f"{len(out):010} 00000 n \n"
            out += b"%d 0 obj\n%s\nendobj\n" % (number, body)
        trailer = f"trailer<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(out)}\n%%EOF\n"
        return out + (table + trailer).encode()


def _percent(rate: float | None) -> str:
    return "N/A" if rate is None else f"{rate:.0%}"


def _index(db: float | None, p: float | None) -> str:
    return "" if db is None else f"{db:.2f} dB" + (f" P < {p * 100:g}%" if p and p < 1 else "")


def _heading(sheet: Sheet, who: Identity, field: Field) -> None:
    identity = {
        "Patient": ", ".join(filter(None, (who.family_name, who.given_name))),
        "Date of Birth": f"{who.birth_date:%b %d, %Y}" if who.birth_date else "",
        "Gender": {"F": "Female", "M": "Male", "O": "Other"}.get(who.sex, ""),
        "Patient ID": who.patient_id,
    }
    sheet.labelled(53, 115, 39, identity, 13.5)
    for x, words in (
        (73, field.eye),
        (101, "Single Field Analysis"),
        (430, f"Central {field.pattern} Threshold Test"),
    ):
        sheet.text(x, 125, words)
    losses, seconds = field.fixation_losses, field.duration_s
    reliability = {
        "Fixation Monitor": "Gaze/Blind Spot",
        "Fixation Target": "Central",
        "Fixation Losses": "0/0" if losses is None else f"{losses * FIXATION_TRIALS:.0f}/{FIXATION_TRIALS}",
        "False POS Errors": _percent(field.false_positives),
        "False NEG Errors": _percent(field.false_negatives),
        "Test Duration": "{:02}:{:02}".format(*divmod(round(seconds), 60)) if seconds else "",
        "Fovea": "Off",
    }
    sheet.labelled(53, 150, 151, reliability)
    test = {"Stimulus": f"{field.stimulus}, White", "Background": "31.5 asb", "Strategy": field.strategy}
    sheet.labelled(263, 360, 151, test | {"Pupil Diameter": "", "Visual Acuity": "", "Rx": ""})
    age = "" if field.age is None else str(int(field.age))
    when = {
        "Date": f"{field.date:%b %d, %Y}",
        "Time": f"{field.time:%I:%M %p}" if field.time else "",
        "Age": age,
    }
    sheet.labelled(468, 505, 151, when)


def draw_report(who: Identity, field: Field) -> Sheet:
    sheet, device = Sheet(), field.device or Printed()
    _heading(sheet, who, field)
    cells = as_seen(field) * (1, -1) / (2 if field.pattern == "10-2" else 6)
    db = np.nan_to_num(field.db, nan=-2)
    for (x, y), value in zip(cells * GREYSCALE.pitch + GREYSCALE[:2], db, strict=True):
        sheet.square(x, y, GREYSCALE.pitch, float(np.clip(value / 36, 0, 0.95)))
    sheet.axes(GREYSCALE)
    plots = (db, device.total_deviation_db, device.pattern_deviation_db)
    for number, (plot, values) in enumerate(
        zip(FORUM, (*plots, device.total_deviation_p, device.pattern_deviation_p), strict=True)
    ):
        if values is None or np.isnan(values).sum() > 2:  # only the blind spot may be empty
            continue
        sheet.axes(plot)
        for (x, y), value in zip(cells * plot.pitch + plot[:2], values.tolist(), strict=True):
            if np.isnan(value):
                continue
            if number < len(plots):
                sheet.number(x, y, "<0" if value < 0 and values is db else str(round(value)))
            else:
                sheet.symbol(x, y, LEVELS.index(value) if value in LEVELS else 0)
    sheet.text(97, 519, "Total Deviation")
    sheet.text(276, 519, "Pattern Deviation")
    indices = {"GHT": (device.ght or "").title(), "VFI": "" if device.vfi is None else f"{device.vfi:.0f}%"}
    indices |= {"MD": _index(device.md, device.md_p), "PSD": _index(device.psd, device.psd_p)}
    sheet.labelled(415, 460, 482, {label: value for label, value in indices.items() if value}, 20)
    for level, p in enumerate(LEVELS[1:], 1):
        sheet.symbol(514, 594 + 12 * level, level, 9)
        sheet.text(525, 594 + 12 * level, f"P < {p * 100:g}%")
    sheet.text(53, 790, "Simulated test, made by Arcuate. Not the output of any perimeter.", 7)
    return sheet


def write_report(who: Identity, field: Field) -> bytes:
    return draw_report(who, field).pdf()
