import datetime as dt
from typing import Any

from django import forms

from clinic.accounts.forms import Plain
from clinic.readers import cells
from clinic.readers.cells import BadValue
from clinic.readers.contents import Identity
from clinic.records.date_field import DayField
from clinic.records.models import MAPS, PICTURES

SIDES = [("OD", "Right eye (OD)"), ("OS", "Left eye (OS)")]
EARLIEST_BIRTH, EARLIEST_TEST = dt.date(1850, 1, 1), dt.date(1950, 1, 1)
SMALLEST_BOX = 3  # per cent of the page


class NumberField(forms.CharField):
    """Takes a decimal comma, a printed minus sign and a unit."""

    def __init__(self, label: str, low: float, high: float, *, required: bool = False) -> None:
        super().__init__(label=label, required=required, widget=forms.TextInput({"autocomplete": "off"}))
        self.low, self.high = low, high

    def clean(self, value: Any) -> float | None:
        text = super().clean(value).lower().removesuffix("db").removesuffix("%").removesuffix("/10")
        try:
            number = cells.number(text.strip())
        except BadValue as why:
            raise forms.ValidationError(f"This {why}.") from None
        if (number is None and self.required) or (number is not None and not self.low <= number <= self.high):
            raise forms.ValidationError(f"This must be from {self.low:g} to {self.high:g}.")
        return number


class PatientForm(Plain, forms.Form):
    patient_id = forms.CharField(
        label="Id", max_length=200, help_text="As the devices have it, with any leading zeros."
    )
    family_name = forms.CharField(max_length=200, required=False)
    given_name = forms.CharField(max_length=200, required=False)
    birth_date = DayField(earliest=EARLIEST_BIRTH)
    sex = forms.ChoiceField(
        required=False, choices=[("", "Not stated"), ("F", "Female"), ("M", "Male"), ("O", "Other")]
    )

    def identity(self) -> Identity:
        return Identity(**self.cleaned_data)


class DetailsForm(PatientForm):
    """A patient's details, and each of their ids."""

    patient_id = forms.CharField(label="Add an id", max_length=200, required=False)
    birth_date = DayField(earliest=EARLIEST_BIRTH, required=False)

    def __init__(self, patient: Any, *args: Any) -> None:
        own = {name: getattr(patient, name) for name in self.base_fields if name != "patient_id"}
        super().__init__(*args, initial=own)
        self.ids = {f"id_{one.pk}": one for one in patient.identifiers.all()}
        for name, one in self.ids.items():
            where = "a table" if one.issuer.startswith("table:") else one.issuer
            label = f"Id in {where}" if where else "Id"
            self.fields[name] = forms.CharField(
                label=label, max_length=200, required=False, initial=one.value
            )
        self.order_fields([*own, *self.ids])


class PlaceForm(Plain, forms.Form):
    shows = forms.ChoiceField(
        label="It is", choices=[("", "Choose"), *PICTURES.items(), ("document", "A report or print-out")]
    )
    eye = forms.ChoiceField(
        choices=[*SIDES, ("both", "Both eyes (a report only)")],
        widget=forms.RadioSelect,
        help_text="In a photograph of a right eye, the disc lies to the right of the macula.",
    )
    date = DayField(label="Date taken", earliest=EARLIEST_TEST, days_ahead=1)

    def clean(self) -> None:
        if (
            self.cleaned_data.get("eye") == "both"
            and self.cleaned_data.get("shows", "document") != "document"
        ):
            self.add_error(
                "eye", "A picture shows one eye. File a page with both as a report, and box its maps."
            )


class BoxField(forms.CharField):
    def clean(self, value: Any) -> list[float] | None:
        if not (text := super().clean(value)):
            return None
        try:
            left, top, right, bottom = map(float, text.split())
        except ValueError:
            raise forms.ValidationError(
                "Give left, top, right and bottom, in per cent of the page."
            ) from None
        if not (
            0 <= left <= right - SMALLEST_BOX <= 100 - SMALLEST_BOX
            and 0 <= top <= bottom - SMALLEST_BOX <= 100 - SMALLEST_BOX
        ):
            raise forms.ValidationError("This box is too small, or not on the page.")
        return [edge / 100 for edge in (left, top, right, bottom)]


class BoxesForm(Plain, forms.Form):
    layout = forms.CharField(
        label="Name of this layout",
        max_length=100,
        help_text="Such as “Cirrus ONH and RNFL OU”. No patient's name.",
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for shows, title in MAPS.items():
            for side, eye in SIDES:
                widget = forms.TextInput({"data-box": f"{side} {title}", "aria-label": f"{title}, {eye}"})
                self.fields[f"{side}-{shows}"] = BoxField(required=False, widget=widget)

    def rows(self) -> list[tuple[str, list[forms.BoundField]]]:
        return [(title, [self[f"{side}-{shows}"] for side, _ in SIDES]) for shows, title in MAPS.items()]

    def clean(self) -> None:
        said = self.cleaned_data.items()
        self.boxes = {name.replace("-", " "): box for name, box in said if box and name != "layout"}
        if not self.boxes and not self.errors:
            raise forms.ValidationError("Draw at least one box.")
