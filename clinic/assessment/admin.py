"""The clinic's thresholds and recall protocol, in Admin."""

from dataclasses import fields
from typing import Any

from auditlog.registry import auditlog
from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from clinic.assessment import assessing
from clinic.assessment.models import ProtocolSettings
from ml.assessment.protocol import GROUPS, LONGEST_MONTHS, Intervals
from ml.verdict.results import STATE_LABELS

COLUMNS = {field.name: STATE_LABELS.get(field.name, "Pressure off target") for field in fields(Intervals)}
CELLS = {f"{group}_{column}": (group, column) for group in GROUPS for column in COLUMNS}
# Each setting must be no greater than the one after it.
IN_ORDER = (
    ("raised_pressure", "urgent_repeated_pressure"),
    ("urgent_repeated_pressure", "urgent_pressure"),
    ("acuity_fall", "urgent_acuity_fall"),
    *(
        (f"{group}_{graver}", f"{group}_{calmer}")
        for group in GROUPS
        for graver, calmer in (
            ("progressing", "suspect"),
            ("suspect", "too_early"),
            ("too_early", "no_change"),
        )
    ),
)

RECALL_TABLE: list[Any] = [
    (f"{title}: months to the next visit", {"fields": [tuple(f"{group}_{column}" for column in COLUMNS)]})
    for group, title in GROUPS.items()
]
# A form with a box for each cell of the recall table.
Cells: Any = type(
    "Cells",
    (forms.ModelForm,),
    {
        name: forms.IntegerField(label=COLUMNS[column], min_value=1, max_value=LONGEST_MONTHS)
        for name, (_, column) in CELLS.items()
    },
)


class ProtocolForm(Cells):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        recall = self.instance.protocol.recall
        self.initial |= {name: getattr(recall[group], column) for name, (group, column) in CELLS.items()}

    def clean(self) -> None:
        given = super().clean()
        for lesser, greater in IN_ORDER:
            if lesser in given and greater in given and given[lesser] > given[greater]:
                self.add_error(lesser, f"This cannot be more than “{self.fields[greater].label}”.")
        if not self.errors:
            self.instance.recall = {g: {column: given[f"{g}_{column}"] for column in COLUMNS} for g in GROUPS}


@admin.register(ProtocolSettings)
class ProtocolAdmin(admin.ModelAdmin):
    form = ProtocolForm
    fieldsets = [
        (
            "Pressure",
            {
                "fields": [
                    "urgent_pressure",
                    "urgent_repeated_pressure",
                    "raised_pressure",
                    "steep_rise",
                    "hypotony",
                ],
                "description": "Every patient is assessed again when you save this page.",
            },
        ),
        ("Acuity", {"fields": ["acuity_fall", "urgent_acuity_fall"]}),
        *RECALL_TABLE,
        (
            "Other intervals, in months",
            {
                "fields": [
                    "new_glaucoma_months",
                    "worsening_off_target_months",
                    "repeat_months",
                    "confirm_months",
                    "oct_months",
                ]
            },
        ),
    ]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return not ProtocolSettings.objects.exists()

    def has_delete_permission(self, request: HttpRequest, obj: ProtocolSettings | None = None) -> bool:
        return False

    def changelist_view(self, request: HttpRequest, extra_context: object = None) -> HttpResponse:
        """There is one row, so the list leads straight to it."""
        if row := ProtocolSettings.objects.first():
            return redirect("admin:assessment_protocolsettings_change", row.pk)
        return redirect("admin:assessment_protocolsettings_add")

    def render_change_form(
        self, request: HttpRequest, context: dict, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        one_row = {"title": "Thresholds and recall", "subtitle": None, "show_save_and_add_another": False}
        return super().render_change_form(request, context | one_row, *args, **kwargs)

    def save_model(self, request: HttpRequest, obj: ProtocolSettings, form: Any, change: bool) -> None:
        obj.pk = 1  # two admins who both start from the defaults make one row
        obj.save()
        assessing.queue_stale(even_if_busy=True)


auditlog.register(ProtocolSettings)
