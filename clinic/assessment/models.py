from dataclasses import fields

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from clinic.records.models import Patient
from ml.assessment.protocol import LONGEST_MONTHS, Intervals, Protocol

USUAL = Protocol()


def _between(low: float, high: float) -> list:
    return [MinValueValidator(low), MaxValueValidator(high)]


def _whole(label: str, default: int, low: int, high: int) -> models.PositiveSmallIntegerField:
    return models.PositiveSmallIntegerField(label, default=default, validators=_between(low, high))


class ProtocolSettings(models.Model):
    """The clinic's `Protocol`: one row, or none while it keeps the defaults."""

    urgent_pressure = _whole("urgent at once from (mmHg)", USUAL.urgent_pressure, 22, 50)
    urgent_repeated_pressure = _whole(
        "urgent if repeated from (mmHg)", USUAL.urgent_repeated_pressure, 22, 50
    )
    raised_pressure = _whole("raised, in an eye without a target, from (mmHg)", USUAL.raised_pressure, 15, 35)
    steep_rise = _whole("a steep rise, from (mmHg)", USUAL.steep_rise, 3, 20)
    hypotony = _whole("hypotony, up to (mmHg)", USUAL.hypotony, 2, 10)
    acuity_fall = models.FloatField(
        "a fall to review, from (logMAR)", default=USUAL.acuity_fall, validators=_between(0.1, 1)
    )
    urgent_acuity_fall = models.FloatField(
        "an urgent fall, from (logMAR)", default=USUAL.urgent_acuity_fall, validators=_between(0.2, 2)
    )
    recall = models.JSONField(default=dict, editable=False)  # months by group and by column of `Intervals`
    new_glaucoma_months = _whole("new glaucoma, for its first six fields", USUAL.new_glaucoma_months, 1, 12)
    worsening_off_target_months = _whole("worsening and off target", USUAL.worsening_off_target_months, 1, 12)
    repeat_months = _whole("after an urgent finding or a doubtful test", USUAL.repeat_months, 1, 6)
    confirm_months = _whole("to confirm a sudden loss", USUAL.confirm_months, 1, 6)
    oct_months = _whole("between routine OCT scans", USUAL.oct_months, 1, LONGEST_MONTHS)

    class Meta:
        verbose_name = verbose_name_plural = "thresholds and recall"

    def __str__(self) -> str:
        return "Thresholds and recall"

    @property
    def protocol(self) -> Protocol:
        recall = USUAL.recall | {group: Intervals(**months) for group, months in self.recall.items()}
        plain = {
            field.name: getattr(self, field.name) for field in fields(Protocol) if field.name != "recall"
        }
        return Protocol(recall=recall, **plain)


class StoredAssessment(models.Model):
    """Never changed, only replaced. It is current while all that it names is; see `stored.current`."""

    patient = models.OneToOneField(Patient, models.CASCADE, related_name="assessment")
    right_revision = models.PositiveIntegerField()
    left_revision = models.PositiveIntegerField()
    sign_off_number = models.PositiveBigIntegerField()  # the id of the last one, or 0
    version = models.CharField(max_length=100)  # of the method and the protocol
    results = models.JSONField(default=list)  # ids of the eyes' analyses that it read
    payload = models.BinaryField()  # MessagePack, deflated
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"Assessment {self.pk}"
