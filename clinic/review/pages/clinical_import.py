"""Importing a table of pressures, treatments and other clinical data."""

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from clinic.accounts.forms import Plain
from clinic.accounts.roles import CLINICIAN, TECHNICIAN, SignedInRequest, allow
from clinic.readers import limits
from clinic.readers.contents import Refused
from clinic.records.clinical_table import import_table

PROBLEMS_SHOWN = 200


class ImportForm(Plain, forms.Form):
    table = forms.FileField(label="Table (CSV or xlsx)")
    date_order = forms.ChoiceField(
        label="Dates such as 03/04/2024",
        required=False,
        choices=[("", "Tell from the file"), ("dmy", "Day first"), ("mdy", "Month first")],
    )
    trust_ids = forms.BooleanField(
        label="The ids are those of this clinic's records",
        help_text="Needed only where the table or the record has no birth date to confirm an id.",
        required=False,
    )

    def clean_table(self) -> bytes:
        if self.cleaned_data["table"].size > limits.FILE_BYTES:
            raise forms.ValidationError(f"The file is larger than {limits.FILE_BYTES // limits.MB:,} MB.")
        return self.cleaned_data["table"].read()


@allow(CLINICIAN, TECHNICIAN)
def import_clinical(request: SignedInRequest) -> HttpResponse:
    form = ImportForm(request.POST if request.method == "POST" else None, request.FILES or None)
    context: dict[str, object] = {"form": form}
    if form.is_valid():
        data = form.cleaned_data
        try:
            outcome = import_table(
                data["table"],
                request.user,
                date_order=data["date_order"] or None,
                trust_ids=data["trust_ids"],
            )
        except Refused as why:
            form.add_error("table", str(why))
        else:
            context |= {"outcome": outcome, "problems": outcome.problems[:PROBLEMS_SHOWN]}
    return render(request, "review/import.html", context)
