"""The audit trail's page."""

import datetime as dt
from dataclasses import dataclass
from uuid import UUID

from auditlog.models import LogEntry
from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from clinic.accounts import audit
from clinic.accounts.forms import Plain
from clinic.accounts.models import User
from clinic.accounts.roles import ADMIN, SignedInRequest, allow
from clinic.operations import patient_data
from clinic.records import search
from clinic.records.date_field import DayField
from clinic.records.models import Patient

PAGE = 100


class FilterForm(Plain, forms.Form):
    person = forms.ModelChoiceField(
        User.objects.order_by("username"), label="Done by", empty_label="Anyone", required=False
    )
    action = forms.ChoiceField(
        choices=[("", "Any"), *((action, action) for action in audit.ACTIONS)], required=False
    )
    start = DayField(label="From", required=False, days_ahead=366)
    end = DayField(label="To", required=False, days_ahead=366)
    before = forms.IntegerField(min_value=0, max_value=10**17, required=False)  # the last row already shown

    def narrow(self, rows: QuerySet[LogEntry]) -> QuerySet[LogEntry]:
        if not self.is_valid():
            return rows.none()
        asked = self.cleaned_data
        if asked["person"]:
            rows = rows.filter(actor=asked["person"])
        if asked["action"] == "changed":  # changes to people and settings are django-auditlog's own rows
            rows = rows.filter(Q(additional_data__action="changed") | Q(additional_data__isnull=True))
        elif asked["action"]:
            rows = rows.filter(additional_data__action=asked["action"])
        if asked["start"]:
            rows = rows.filter(timestamp__gte=_midnight(asked["start"]))
        if asked["end"]:
            rows = rows.filter(timestamp__lt=_midnight(asked["end"] + dt.timedelta(1)))
        return rows.filter(pk__lt=asked["before"]) if asked["before"] else rows


def _midnight(day: dt.date) -> dt.datetime:
    return timezone.make_aware(dt.datetime.combine(day, dt.time()))


@dataclass(frozen=True)
class Line:
    entry: LogEntry
    who: str
    action: str
    what: str
    keys: list[str]  # of the patients
    other_record: str  # a person or the settings
    details: str


def _line(entry: LogEntry, people: dict[int, User]) -> Line:
    unnamed = "Nobody signed in" if entry.remote_addr else "The server"
    who = str(entry.actor or unnamed)
    if not entry.additional_data:
        details = "created" if entry.action == LogEntry.Action.CREATE else entry.changes_str
        return Line(entry, who, "changed", entry.content_type.name, [], entry.object_repr, details)
    facts = {name: value for name, value in entry.additional_data.items() if name != audit.LISTED}
    action, person = facts.pop("action"), facts.pop("person", None)
    details = ", ".join(f"{name} {value}" for name, value in facts.items())
    return Line(
        entry, who, action, entry.changes_text, audit.keys_in(entry), str(people.get(person, "")), details
    )


@allow(ADMIN)
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: SignedInRequest, key: UUID | None = None) -> HttpResponse:
    """Show the audit trail. A patient's goes by key alone, so that it can be read after an erasure."""
    patient = Patient.objects.filter(key=key).first() if key else None
    rows = audit.about(patient_data.keys_of(patient) if patient else [key]) if key else LogEntry.objects.all()
    form = FilterForm(request.GET)
    shown = list(form.narrow(rows).select_related("actor", "content_type").order_by("-pk")[: PAGE + 1])
    found = None
    if "q" in request.POST:
        ids = search.find(request.POST["q"])
        by_id = Patient.objects.prefetch_related("identifiers").in_bulk(ids)
        found = [by_id[pk] for pk in ids]
    audit.record(request.user, "saw", "audit trail", [p.key for p in [patient, *(found or [])] if p])
    people = User.objects.in_bulk()
    context = {
        "key": key,
        "patient": patient,
        "found": found,
        "form": form,
        "filters": [form[name] for name in ("person", "action", "start", "end")],
        "lines": [_line(entry, people) for entry in shown[:PAGE]],
        "before": shown[PAGE - 1].pk if len(shown) > PAGE else None,
    }
    return render(request, "operations/trail.html", context)
