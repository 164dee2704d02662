"""The one way in which a form asks for a date."""

import datetime as dt
from typing import Any

from django import forms
from django.utils import timezone

ISO = "%Y-%m-%d"
EARLIEST = dt.date(1920, 1, 1)


class DayField(forms.DateField):
    """A date as the browser's picker sends it, ISO only, so that day and month cannot be swapped."""

    widget = forms.DateInput({"type": "date"}, ISO)
    input_formats = [ISO]

    def __init__(self, *, earliest: dt.date = EARLIEST, days_ahead: int = 0, **options: Any) -> None:
        super().__init__(**options)
        self.earliest, self.days_ahead = earliest, days_ahead

    def validate(self, value: dt.date | None) -> None:
        super().validate(value)
        if value and value > timezone.localdate() + dt.timedelta(self.days_ahead):
            far = "too far in the future" if self.days_ahead > 1 else "in the future"
            raise forms.ValidationError(f"This date is {far}.")
        if value and value < self.earliest:
            raise forms.ValidationError(f"This date cannot be before {self.earliest:%d %b %Y}.")
