"""The sign-off form. It knows what it started from, so that only what a person changed outlives a refusal."""

import datetime as dt
import json
from collections.abc import Mapping

from django import forms
from django.core import signing
from django.http import QueryDict
from django.utils import timezone

from clinic.records.date_field import DayField
from clinic.review.opinions import Opinion
from clinic.review.summary import PatientSummary
from ml.assessment.results import EYE_NAMES, EyeAssessment
from ml.exams import DAYS_A_YEAR
from ml.verdict.results import STATE_LABELS

AGREE = "agree"
INTERVALS_MONTHS = (1, 3, 4, 6, 9, 12, 18, 24)
SALT = "review.models"


def seal_opinions(summary: PatientSummary) -> str:
    """The models' opinions in a form that the browser can hand back unaltered, for the signed page."""
    opinions = {eye.eye.side: [vars(opinion) for opinion in eye.models] for eye in summary.eyes}
    return signing.dumps({"seen": summary.token, "opinions": opinions}, salt=SALT, compress=True)


def _verdict_field(side: str, verdict: str) -> forms.ChoiceField:
    choices = [("", "Decide…"), (AGREE, "Agree")] if verdict else [("", "Decide…")]
    prefix = "Disagree" if verdict else "My verdict"
    choices += [
        (state, f"{prefix}: {label.lower()}") for state, label in STATE_LABELS.items() if state != verdict
    ]
    return forms.ChoiceField(label=EYE_NAMES[side], choices=choices)


class SignOffForm(forms.Form):
    seen = forms.CharField(widget=forms.HiddenInput)
    start = forms.CharField(required=False, widget=forms.HiddenInput)  # `started_from`, as JSON
    models = forms.CharField(required=False, widget=forms.HiddenInput)  # see `seal_opinions`
    plan = forms.CharField(
        required=False, max_length=4000, widget=forms.Textarea({"rows": 1, "data-key": "p"})
    )
    discharged = forms.BooleanField(required=False)

    def __init__(self, summary: PatientSummary, data: QueryDict | None = None) -> None:
        super().__init__(data)
        self.summary = summary
        self.fields["recall"] = DayField(required=False, earliest=timezone.localdate(), days_ahead=3660)
        tested = [eye for eye in summary.eyes if eye.standing.state != "none"]
        self.verdicts: dict[str, str] = {
            eye.eye.side: eye.verdict.state if eye.verdict else "" for eye in tested
        }
        for side, verdict in self.verdicts.items():
            self.fields[side] = _verdict_field(side, verdict)
        values = self._last_decision()
        started_from = {"values": values, "verdicts": self.verdicts, "at": timezone.now().isoformat()}
        self.initial = {**values, "seen": summary.token, "start": json.dumps(started_from)}

    def _assessed(self, side: str) -> EyeAssessment | None:
        return self.summary.assessment.eye(side) if self.summary.assessment else None

    def _last_decision(self) -> dict[str, str]:
        """Each input's first value. Signing again amends, and must lose nothing of the last sign-off."""
        values = dict.fromkeys(("plan", "recall", "discharged", *self.verdicts), "")
        for side in self.verdicts:
            if (eye := self._assessed(side)) and eye.by_clinician:
                values[side] = eye.state or ""
        last, assessment = self.summary.sign_off, self.summary.assessment
        if last and not (assessment and assessment.review == "reopened"):
            values["plan"] = last.plan.replace("\r\n", "\n")
            values["recall"] = str(last.recall) if last.recall and last.recall >= timezone.localdate() else ""
            values["discharged"] = "on" if last.discharged else ""
        return values

    @property
    def started_from(self) -> Mapping[str, object]:
        """What the page that was posted showed at first."""
        try:
            started = json.loads(self.data.get("start", ""))
        except ValueError:
            return {}
        return started if isinstance(started, dict) else {}

    def _at_first(self, part: str, name: str, unstated: str = "") -> object:
        values = self.started_from.get(part)
        return values.get(name, unstated) if isinstance(values, dict) else unstated

    @property
    def loaded_at(self) -> dt.datetime | None:
        try:
            return dt.datetime.fromisoformat(str(self.started_from.get("at"))).astimezone(dt.UTC)
        except (ValueError, OverflowError):
            return None

    def renewed(self, summary: PatientSummary) -> "SignOffForm":
        """A form for the record as it now is, with whatever this person typed or chose still in it."""
        form = SignOffForm(summary)
        for name in ("plan", "recall", "discharged", *form.verdicts):
            value = self.data.get(name, "").replace("\r\n", "\n")
            if value == self._at_first("values", name):
                continue
            verdict = form.verdicts.get(name)
            if verdict and value == verdict:
                value = AGREE
            elif verdict is not None and value == AGREE and self._at_first("verdicts", name) != verdict:
                continue  # it was another verdict that they agreed with
            form.initial[name] = value
        return form

    @property
    def eyes(self) -> list[forms.BoundField]:
        return [self[side] for side in self.verdicts]

    @property
    def can_agree(self) -> bool:
        return any(self.verdicts.values())

    @property
    def intervals(self) -> list[tuple[dt.date, int]]:
        """The usual recalls, each as its date and its months."""
        today = timezone.localdate()
        return [
            (today + dt.timedelta(round(months * DAYS_A_YEAR / 12)), months) for months in INTERVALS_MONTHS
        ]

    @property
    def judged(self) -> dict[str, str]:
        """The clinician's verdict on each eye."""
        chosen = {side: self.cleaned_data.get(side, AGREE) for side in self.verdicts}
        return {side: self.verdicts[side] if state == AGREE else state for side, state in chosen.items()}

    def clean_models(self) -> dict[str, list[Opinion]]:
        """The opinions that this very page was given, or none."""
        try:
            sealed = signing.loads(self.cleaned_data["models"], salt=SALT)
        except signing.BadSignature:
            return {}
        opinions = sealed["opinions"] if sealed["seen"] == self.data.get("seen") else {}
        return {side: [Opinion(**one) for one in own] for side, own in opinions.items()}

    def clean(self) -> None:
        shown = {side: eye.state for side in self.verdicts if (eye := self._assessed(side))}
        differs = any(
            state not in (self.verdicts[side], shown.get(side)) for side, state in self.judged.items()
        )
        if differs and self.cleaned_data.get("plan") == "":
            self.add_error("plan", "Say here why your verdict differs.")
        if self.cleaned_data.get("discharged") and self.cleaned_data.get("recall"):
            self.add_error("recall", "Give a recall date or discharge, not both.")
