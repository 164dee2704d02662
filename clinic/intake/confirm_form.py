"""The form on which a person confirms or corrects what was read from a report."""

import datetime as dt
from dataclasses import dataclass
from typing import Any

from django import forms

from clinic.intake.forms import EARLIEST_TEST, SIDES, NumberField
from clinic.intake.transcription import RateField
from clinic.readers import cells, perimetry
from clinic.readers.cells import BadValue
from clinic.readers.printouts import checks, fields, scans
from clinic.readers.printouts.geometry import Box
from clinic.readers.printouts.report import Faults, Part, Report, Value, eye_in
from clinic.records.date_field import DayField
from clinic.records.models import Patient
from ml.exams import MAX_AGE, SECTORS
from ml.fields.grids import GRIDS, as_seen, blind_spot

KINDS = {"field": "visual field", "rnfl": "RNFL", "macula": "ganglion cells"}
CHOICES = {
    "strategy": ("Strategy", fields.STRATEGIES),
    "stimulus": ("Stimulus", fields.STIMULI),
    "ght": ("Hemifield test", fields.HEMIFIELD),
}
RATES = {
    "fixation_losses": "Fixation losses",
    "false_positives": "False positives",
    "false_negatives": "False negatives",
}
CLOCKS = {"time": ("Time", cells.time), "duration": ("Duration", cells.duration_s)}
# Each number's label and limits.
NUMBERS = {
    "age": ("Age then", 0, MAX_AGE),
    "quality": ("Signal or quality", 0, 100),
    "md": ("MD (dB)", -40, 10),
    "psd": ("PSD (dB)", 0, 25),
    "vfi": ("VFI (%)", 0, 100),
    "rnfl_g": ("Average (µm)", 1, 300),
    "gcipl_g": ("Average (µm)", 1, 200),
    "gcipl_min": ("Minimum (µm)", 0, 200),
    "rnfl_symmetry_percent": ("Symmetry (%)", -100, 100),
    "rim_area_mm2": ("Rim (mm²)", 0, 10),
    "disc_area_mm2": ("Disc (mm²)", 0, 10),
    "average_cdr": ("Average C/D", 0, 1),
    "vertical_cdr": ("Vertical C/D", 0, 1),
    "cup_volume_mm3": ("Cup (mm³)", 0, 10),
    **{
        f"quadrant_{at}": (side, 0, 400)
        for at, side in ((12, "Top"), (3, "Right"), (6, "Bottom"), (9, "Left"))
    },
    **{f"hour_{hour}": (str(hour), 0, 400) for hour in range(1, 13)},
    **{f"sector_{name}": (name.upper(), 0, 400) for name in SECTORS},
    **{f"gcipl_{name}": (name.upper(), 0, 200) for name in scans.GCIPL},
}
GROUPS = {
    "quadrant": "Quadrants (µm)",
    "hour": "Clock hours (µm)",
    "sector": "Sectors (µm)",
    "db": "Thresholds (dB)",
}
GROUPS |= {f"gcipl_{name}": "Sectors (µm)" for name in scans.GCIPL}


class PrintedField(forms.CharField):
    """Text that is kept as printed, if this parser takes it."""

    def __init__(self, label: str, parse: Any, *, required: bool = False) -> None:
        super().__init__(label=label, required=required, max_length=20)
        self.parse = parse

    def validate(self, value: Any) -> None:
        super().validate(value)
        try:
            if (parsed := self.parse(value)) != parsed and value:  # a word for "missing" is NaN
                raise BadValue("is not a number")
        except BadValue as why:
            raise forms.ValidationError(f"This {why}.") from None


def _choice(label: str, choices: list[tuple[str, str]], *, required: bool = True) -> forms.ChoiceField:
    return forms.ChoiceField(
        label=label, required=required, choices=[("", "Choose" if required else ""), *choices]
    )


def _input(part: Part, name: str, value: Value) -> forms.Field:
    if name == "eye":
        field = _choice("Eye", SIDES)
        field.disabled = not part.either_eye  # the layout fixes it, and another eye would need other names
        return field
    if name == "date":
        if value.text or len(value.chances) != 2:
            return DayField(label="Date of the test", earliest=EARLIEST_TEST, days_ahead=1)
        days = map(dt.date.fromisoformat, value.chances)
        return _choice("Date of the test", [(str(day), f"{day.day} {day:%B %Y}") for day in days])
    if name in CHOICES:
        label, texts = CHOICES[name]
        return _choice(label, [(text, text) for text in texts], required=name != "ght")
    if name in RATES:
        return RateField(RATES[name])
    if name in CLOCKS:
        return PrintedField(*CLOCKS[name])
    if name in NUMBERS:
        return NumberField(*NUMBERS[name])
    pattern, eye = part.evidence["pattern"], eye_in(part.texts)
    at = fields.point_names(pattern, eye).index(name)
    x, y = as_seen(GRIDS[pattern], eye)[at]
    return PrintedField(
        f"Threshold at {x:g}°, {y:g}°", perimetry.threshold, required=not blind_spot(GRIDS[pattern])[at]
    )


def _text(cleaned: object) -> str:
    return "" if cleaned is None else f"{cleaned:g}" if isinstance(cleaned, float) else str(cleaned)


@dataclass(frozen=True)
class Entry:
    """One value as the page shows it."""

    field: forms.BoundField
    doubt: str
    box: Box | None  # where it was read
    cell: tuple[int, int] | None  # a threshold's row and column


class PartForm(forms.Form):
    """One eye's test. `texts` has its values once it is valid."""

    def __init__(self, part: Part, number: int, data: Any = None) -> None:
        super().__init__(
            data, prefix=str(number), initial=part.texts, label_suffix="", use_required_attribute=False
        )
        self.part = part
        for name, value in part.values.items():
            self.fields[name] = field = _input(part, name, value)
            field.widget.attrs["autocomplete"] = "off"

    @property
    def title(self) -> str:
        kind = KINDS[self.part.kind]
        test = f"{self.part.evidence['pattern']} {kind}" if self.part.kind == "field" else kind
        return test if self.part.either_eye else f"{dict(SIDES)[self.part.texts['eye']]}, {test}"

    @property
    def texts(self) -> dict[str, str]:
        """A number that was left alone keeps its spelling, so that it does not count as corrected."""
        return {
            name: _text(self.cleaned_data[name]) if name in self.changed_data else text
            for name, text in self.part.texts.items()
        }

    def clean(self) -> None:
        if not self.errors and self.part.kind != "field" and not scans.has_thickness(self.texts):
            raise forms.ValidationError("Type at least one thickness.")

    def faults(self, patient: Patient | None) -> Faults:
        """What still contradicts the page's arithmetic, or the chosen patient's age."""
        found, texts = checks.faults(self.part, self.texts), self.texts
        age = patient.age_on(dt.date.fromisoformat(texts["date"])) if patient else None
        if age is not None and texts.get("age") and not checks.is_age(age, texts["age"]):
            found["age"] = f"The chosen patient was {int(age)} on that date."
        return found

    def groups(self) -> dict[str, list[Entry]]:
        found: dict[str, list[Entry]] = {}
        for name, value in self.part.values.items():
            if name == "eye" and not (self.part.either_eye or value.doubt):
                continue
            kind, *place = name.split("_")
            cell = None
            if kind == "db":
                x, y = (
                    float(degrees) / fields.DEGREES_A_CELL[self.part.evidence["pattern"]] for degrees in place
                )
                cell = round(5.5 - y), round(5.5 + x)
            errors = " ".join(map(str, self[name].errors))
            entry = Entry(self[name], errors or value.doubt, value.box, cell)
            found.setdefault(GROUPS.get(name) or GROUPS.get(kind, ""), []).append(entry)
        return {
            title: sorted(entries, key=lambda entry: entry.cell or (0, 0)) for title, entries in found.items()
        }


class ConfirmForm:
    """All of a page's tests."""

    def __init__(self, report: Report, data: Any = None) -> None:
        self.parts = [PartForm(part, number, data) for number, part in enumerate(report.parts)]
        self.data = data
        self.contradictions = (
            ""  # names the values that fail a check, so that overruling it covers just those
        )

    def is_valid(self, patient: Patient | None) -> bool:
        if not all(part.is_valid() for part in self.parts):
            return False
        faults = [(part, name, why) for part in self.parts for name, why in part.faults(patient).items()]
        marks = " ".join(f"{part.prefix}-{name}={part.texts[name]}" for part, name, _ in faults)
        marks += f" {patient.key}" if faults and patient else ""
        if not faults or self.data.get("overrule") == marks:
            return True
        self.contradictions = marks
        for part, name, why in faults:
            part.add_error(name, why)
        return False
