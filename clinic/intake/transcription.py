"""Forms for typing a print-out's values in. Each checks the values against one another."""

from dataclasses import replace
from typing import Any

import numpy as np
from django import forms

from clinic.accounts.forms import Plain
from clinic.intake.forms import EARLIEST_TEST, SIDES, NumberField
from clinic.readers import cells, oct_quality, perimetry
from clinic.readers.cells import BadValue
from clinic.readers.printouts import fields
from clinic.readers.printouts.scans import GCIPL, QUADRANTS
from clinic.records.date_field import DayField
from clinic.records.models import Patient
from ml import exams
from ml.fields.grids import GRIDS, blind_spot
from ml.oct.sectors import scan_means

# Our normal values differ from the perimeter's by up to about this much; more is a slip in typing.
MD_WITHIN_DB, PSD_WITHIN_DB, AND_SHARE = 1.5, 1.0, 0.1
MEAN_WITHIN_UM = 3
STRATEGIES = tuple(name for name in fields.STRATEGIES if "SWAP" not in name)
CIRCLES = {
    "Cirrus": ("Cirrus", 3.46),
    "Spectralis, 12° circle": ("Spectralis", 3.45),
    "Spectralis, 3.5 mm circle": ("Spectralis", 3.5),
    "Topcon": ("Topcon", 3.4),
}


def _choices(*texts: str) -> list[tuple[str, str]]:
    return [(text, text) for text in texts]


class RateField(forms.CharField):
    def __init__(self, label: str) -> None:
        super().__init__(label=label, required=False, widget=forms.TextInput({"placeholder": "5% or 1/14"}))

    def clean(self, value: Any) -> float | None:
        text = super().clean(value)
        try:
            return cells.fraction(f"{text}%" if text.isdecimal() else text)
        except BadValue as why:
            raise forms.ValidationError(f"This {why}.") from None


class _TestForm(Plain, forms.Form):
    eye = forms.ChoiceField(choices=[("", "Choose"), *SIDES])
    date = DayField(label="Date of the test", earliest=EARLIEST_TEST, days_ahead=1)
    age = NumberField("Age then", 0, exams.MAX_AGE, required=True)

    def __init__(self, patient: Patient, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.patient = patient
        if patient.birth_date:
            del self.fields["age"]

    def clean_date(self) -> Any:
        if self.patient.birth_date and self.cleaned_data["date"] < self.patient.birth_date:
            raise forms.ValidationError("That is before the patient was born.")
        return self.cleaned_data["date"]

    def clean(self) -> None:
        if not self.errors:
            said = self.cleaned_data
            self.exams = self.build(said, {"eye": said["eye"], "date": said["date"], "age": said.get("age")})

    def build(self, said: dict[str, Any], visit: dict[str, Any]) -> list[exams.Exam]:
        raise NotImplementedError


def read_thresholds(text: str, pattern: str, eye: str) -> np.ndarray:
    """From rows as printed to right-eye layout. Raises `ValidationError`."""
    if pattern == "24-2C":
        raise forms.ValidationError("Type a 24-2C as a 24-2, without its ten extra central points.")
    lengths = np.unique(GRIDS[pattern][:, 1], return_counts=True)[1].tolist()
    rows = [line.replace("< ", "<").replace(",", " ").split() for line in text.splitlines() if line.strip()]
    if len(rows) != len(lengths):
        raise forms.ValidationError(f"A {pattern} has {len(lengths)} rows, and {len(rows)} were typed.")
    db = []
    for number, (row, length) in enumerate(zip(rows, lengths, strict=True), 1):
        if len(row) != length:
            raise forms.ValidationError(f"Row {number} needs {length} values, and has {len(row)}.")
        for word in reversed(row) if eye == "OS" else row:
            try:
                db.append(perimetry.threshold(word))
            except BadValue as why:
                raise forms.ValidationError(f"Row {number}: {cells.quoted(word)} {why}.") from None
    if (np.isnan(db) & ~blind_spot(GRIDS[pattern])).any():
        raise forms.ValidationError("Only the blind spot may be left without a value.")
    return np.array(db)


class FieldForm(_TestForm):
    pattern = forms.ChoiceField(choices=_choices(*GRIDS))
    strategy = forms.ChoiceField(choices=_choices(*STRATEGIES))
    stimulus = forms.ChoiceField(label="Stimulus size", choices=_choices("III", "V"))
    md = NumberField("MD (dB)", -40, 10, required=True)
    psd = NumberField("PSD (dB)", 0, 25)
    vfi = NumberField("VFI (%)", 0, 100)
    ght = forms.ChoiceField(label="Hemifield test", required=False, choices=_choices("", *fields.HEMIFIELD))
    fixation_losses = RateField("Fixation losses")
    false_positives = RateField("False positives")
    false_negatives = RateField("False negatives")
    thresholds = forms.CharField(
        label="Thresholds, if wanted",
        required=False,
        max_length=2000,
        widget=forms.Textarea({"rows": 10, "spellcheck": "false"}),
        help_text="A line for each printed row, left to right, with spaces between. Type <0 as printed.",
    )

    @staticmethod
    def as_typed(field: exams.Field) -> dict[str, Any]:
        """The form's values for a field that was typed in before."""
        device, rows = field.device or exams.Printed(), []
        for y in dict.fromkeys(field.xy[:, 1].tolist()):
            row = [
                "-" if np.isnan(db) else "<0" if db < 0 else f"{db:g}" for db in field.db[field.xy[:, 1] == y]
            ]
            rows.append(" ".join(reversed(row) if field.eye == "OS" else row))
        rates = {
            name: getattr(field, name) for name in ("fixation_losses", "false_positives", "false_negatives")
        }
        return {
            **{
                name: getattr(field, name)
                for name in ("eye", "date", "age", "pattern", "strategy", "stimulus")
            },
            **{name: getattr(device, name) for name in ("md", "psd", "vfi", "ght")},
            **{name: f"{100 * rate:.4g}%" for name, rate in rates.items() if rate is not None},
            "thresholds": "\n".join(rows),
        }

    def _vouches_for(self, md: float) -> bool:
        """Asks whether so high an MD is really printed, as a few are. A tick holds for that MD alone."""
        ticked = self.data.get("md_as_printed") == f"{md:g}"
        self.fields["md_as_printed"] = forms.BooleanField(
            label=f"The print-out shows an MD of +{md:.2f} dB, with no minus sign",
            required=False,
            widget=forms.CheckboxInput({"value": f"{md:g}"}, check_test=lambda _: ticked),
        )
        self.order_fields(["md_as_printed"])
        return ticked

    def build(self, said: dict[str, Any], visit: dict[str, Any]) -> list[exams.Exam]:
        from ml.fields.analysis import analyse_field

        pattern, typed = said["pattern"], said["thresholds"]
        found = fields.impossible_indices(*(said[name] for name in ("md", "psd", "vfi", "false_positives")))
        if "vfi" in found or (found and not self._vouches_for(said["md"])):
            raise forms.ValidationError(found["md"])
        field = exams.Field(
            **visit,
            **{name: said[name] for name in self.fields if name.startswith(("false", "fixation", "st"))},
            pattern=pattern,
            xy=GRIDS[pattern] if typed else np.empty((0, 2)),
            db=read_thresholds(typed, pattern, said["eye"]) if typed else np.empty(0),
            device=exams.Printed(md=said["md"], psd=said["psd"], vfi=said["vfi"], ght=said["ght"] or None),
        )
        if typed:
            ours = analyse_field(replace(field, age=self.patient.age_on(field.date) or field.age))
            for name, within in ("md", MD_WITHIN_DB), ("psd", PSD_WITHIN_DB):
                printed, worked_out = said[name], getattr(ours, name)
                if None not in (printed, worked_out) and abs(printed - worked_out) > within + AND_SHARE * abs(
                    printed
                ):
                    raise forms.ValidationError(
                        f"These thresholds do not give the printed {name.upper()} of {printed:g} dB. "
                        "Check them, its sign and the date, or leave the thresholds out."
                    )
        return [field]


class ScanForm(_TestForm):
    device = forms.ChoiceField(choices=[("", "Choose"), *_choices(*CIRCLES)])
    quality = NumberField("Signal or quality", 0, 100, required=True)

    GROUPS = {
        "rnfl": ("RNFL average (µm)", ("g",)),
        "quadrant": ("RNFL quadrants (µm)", QUADRANTS),
        "sector": ("RNFL sectors (µm)", exams.SECTORS),
        "gcipl": ("GCIPL (µm)", ("g", "min", *GCIPL)),
    }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.heading = list(self.fields)
        for group, (_, parts) in self.GROUPS.items():
            for part in parts:
                label = {"g": "Average", "min": "Minimum"}.get(part, part.upper())
                self.fields[f"{group}_{part}"] = NumberField(label, 0, 200 if group == "gcipl" else 300)

    @staticmethod
    def as_typed(scan: exams.RnflScan | exams.MaculaScan) -> dict[str, Any]:
        """The form's values for a scan that was typed in before."""
        if isinstance(scan, exams.MaculaScan):
            groups, circle = {"gcipl": scan.gcipl_um}, None
        else:
            groups, circle = (
                {"rnfl": scan.sectors_um, "sector": scan.sectors_um, "quadrant": scan.quadrants_um},
                scan.circle_mm,
            )
        device = next(
            name for name, (own, mm) in CIRCLES.items() if own == scan.device and circle in (None, mm)
        )
        return {
            **{name: getattr(scan, name) for name in ("eye", "date", "age", "quality")},
            **{f"{group}_{part}": f"{um:g}" for group, parts in groups.items() for part, um in parts.items()},
            "device": device,
        }

    def groups(self) -> list[tuple[str, list[forms.BoundField]]]:
        own = [(title, [self[f"{g}_{part}"] for part in parts]) for g, (title, parts) in self.GROUPS.items()]
        return [("", [self[name] for name in self.heading]), *own]

    def build(self, said: dict[str, Any], visit: dict[str, Any]) -> list[exams.Exam]:
        um = {
            group: {part: said[f"{group}_{part}"] for part in parts if said[f"{group}_{part}"] is not None}
            for group, (_, parts) in self.GROUPS.items()
        }
        device, circle = CIRCLES[said["device"]]
        if device == "Cirrus" and said["quality"] > 10:
            raise forms.ValidationError("A Cirrus signal strength is from 0 to 10.")
        visit |= {"device": device, "quality": said["quality"]}
        visit["unusable"] = getattr(oct_quality, device.lower())(said["quality"])
        found: list[exams.Exam] = []
        if um["rnfl"] or um["quadrant"] or um["sector"]:
            parts: dict[str, Any] = {"circle_mm": circle, "quadrants_um": um["quadrant"]}
            mean = scan_means(exams.RnflScan(**visit, **parts, sectors_um=um["sector"]))[0].get("g")
            self._check_mean("RNFL", um["rnfl"].get("g"), mean)
            every = [value for group in ("rnfl", "quadrant", "sector") for value in um[group].values()]
            if why := oct_quality.typed(um["rnfl"].get("g", mean), every):
                raise forms.ValidationError(why)
            found.append(exams.RnflScan(**visit, **parts, sectors_um=um["rnfl"] | um["sector"]))
        if gcipl := um["gcipl"]:
            if gcipl.keys() >= set(GCIPL):
                self._check_mean("GCIPL", gcipl.get("g"), sum(gcipl[part] for part in GCIPL) / len(GCIPL))
            found.append(exams.MaculaScan(**visit, gcipl_um=gcipl))
        if not found:
            raise forms.ValidationError("Type at least one thickness.")
        return found

    @staticmethod
    def _check_mean(layer: str, printed: float | None, of_parts: float | None) -> None:
        if printed is not None and of_parts is not None and abs(printed - of_parts) > MEAN_WITHIN_UM:
            raise forms.ValidationError(
                f"The {layer} parts average {of_parts:.0f} µm, not {printed:g}. Check them."
            )
