from django.conf import settings
from django.db import models

from clinic.records.models import Exam, Eye, Patient
from ml.verdict.results import STATE_LABELS

STATES = list(STATE_LABELS.items())


class SignOff(models.Model):
    """Never changed. A later one supersedes it."""

    patient = models.ForeignKey(Patient, models.CASCADE, related_name="sign_offs")
    by = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    by_name = models.CharField(max_length=320)
    at = models.DateTimeField(auto_now_add=True)
    plan = models.TextField(blank=True)
    recall = models.DateField(null=True, blank=True)
    discharged = models.BooleanField(default=False)
    page = models.BinaryField()  # the overview as it was seen, with its styles: deflated HTML

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"Sign-off {self.pk}"


class Decision(models.Model):
    """One eye's part in a sign-off."""

    sign_off = models.ForeignKey(SignOff, models.CASCADE, related_name="decisions")
    side = models.CharField(max_length=2)
    revision = models.PositiveIntegerField()
    method_version = models.CharField(max_length=100, blank=True)
    verdict = models.CharField(max_length=12, choices=STATES, blank=True)  # empty if there was none
    judged = models.CharField(max_length=12, choices=STATES, blank=True)  # the clinician's own
    warnings = models.JSONField(default=list)  # the sentences that were shown
    exams = models.JSONField(default=list)  # ids of the tests on the record
    newest = models.DateField(null=True)  # of those tests

    def __str__(self) -> str:
        return f"Decision {self.pk}"

    @property
    def agrees(self) -> bool:
        return self.judged == self.verdict


class EyeRow(models.Model):
    """What the worklist knows of an eye. The result's part counts only at today's `version`."""

    eye = models.OneToOneField(Eye, models.CASCADE, primary_key=True, related_name="row")
    patient = models.ForeignKey(Patient, models.CASCADE, related_name="eye_rows")
    side = models.CharField(max_length=2)

    # From the record and its last sign-off.
    analysable = models.BooleanField(default=False)  # it has fields or RNFL scans
    last_test = models.DateField(null=True)
    new = models.BooleanField(default=False)  # a test awaits review
    covered = models.BooleanField(default=False)  # its tests are exactly those signed off
    signed = models.CharField(max_length=12, blank=True)  # the verdict at the last sign-off
    judged = models.CharField(max_length=12, blank=True)
    alert = models.CharField(max_length=20, blank=True)  # the kind of the warning that ranks the eye
    alert_seen = models.BooleanField(default=False)  # that very warning was signed off

    # From the result. Any change to the record empties `version`; the rest then only holds the eye's rank.
    version = models.CharField(max_length=100, blank=True)
    state = models.CharField(max_length=12, blank=True)
    basis = models.CharField(max_length=20, blank=True)
    oct_only = models.BooleanField(default=False)
    where = models.CharField(max_length=200, blank=True)
    warnings = models.JSONField(default=dict)  # each one's sentence, by kind
    age = models.FloatField(null=True)
    md_db = models.FloatField(null=True)
    rate = models.FloatField(null=True)
    rate_margin = models.FloatField(null=True)  # half its 95% interval
    rate_unit = models.CharField(max_length=2, blank=True)
    rate_is_earlier = models.BooleanField(default=False)  # from before the newest baseline
    next_test = models.DateField(null=True)
    greyscale = models.BinaryField(default=b"")  # PNG
    sparkline = models.TextField(blank=True)  # an SVG polyline's points

    def __str__(self) -> str:
        return f"Worklist row of eye {self.pk}"


class PatientRow(models.Model):
    """What the worklist sorts, filters and counts by: it follows from the two `EyeRow`s."""

    patient = models.OneToOneField(Patient, models.CASCADE, primary_key=True, related_name="row")
    risk = models.FloatField(default=0)
    last_test = models.DateField(null=True)
    due = models.DateField(null=True)
    new = models.BooleanField(default=False)
    signed_on = models.DateField(null=True)  # empty until signed off, and again once reopened
    # Method versions, so that a new release empties these views without a write.
    analysed = models.CharField(max_length=100, blank=True)  # at which every eye has its result
    progressing = models.CharField(max_length=100, blank=True)  # at which either eye is

    class Meta:
        indexes = [models.Index(fields=["-risk", "patient"], name="worklist_order")]

    def __str__(self) -> str:
        return f"Worklist row of patient {self.pk}"


class HeatmapRating(models.Model):
    """How well one heatmap lay on the defect that one clinician saw in that map."""

    class Agreement(models.TextChoices):
        EXCELLENT = "excellent"
        PARTIAL = "partial"
        NONE = "none"

    exam = models.ForeignKey(Exam, models.CASCADE, related_name="heatmap_ratings")
    by = models.ForeignKey(settings.AUTH_USER_MODEL, models.PROTECT, related_name="+")
    version = models.CharField(max_length=40)  # with the digest of the inputs, this names the heatmap
    digest = models.CharField(max_length=32)
    agreement = models.CharField(max_length=10, choices=Agreement)
    rated_at = models.DateTimeField(auto_now=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["exam", "by", "version"], name="one_rating_a_heatmap")]


class DayScore(models.Model):
    """One eye on one day, copied from its result so that a list of thousands needs to decode none."""

    eye = models.ForeignKey(Eye, models.CASCADE, related_name="screening_scores")
    revision = models.PositiveIntegerField()
    method_version = models.CharField(max_length=100)
    date = models.DateField()
    score = models.PositiveSmallIntegerField(null=True)
    score_2 = models.PositiveSmallIntegerField(null=True)
    score_3 = models.PositiveSmallIntegerField(null=True)
    remarks = models.TextField(blank=True)  # why there is no score, or why it may not apply

    class Meta:
        constraints = [models.UniqueConstraint(fields=["eye", "date"], name="one_screening_score_a_day")]


class CohortSummary(models.Model):
    """The newest `ml.fields.cohort.Cohort`: totals only, nothing about any one patient."""

    version = models.CharField(max_length=20)
    stamp = models.CharField(max_length=100)  # names the results that it was made from
    payload = models.BinaryField()
    created_at = models.DateTimeField(auto_now_add=True)


class CohortDot(models.Model):
    """An eye's place in the summary's principal components. It goes when the eye does."""

    summary = models.ForeignKey(CohortSummary, models.CASCADE, related_name="dots")
    eye = models.ForeignKey(Eye, models.CASCADE, related_name="+")
    vote = models.CharField(max_length=12)
    x = models.FloatField()
    y = models.FloatField()
