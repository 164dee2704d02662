from django.contrib.auth.models import AbstractUser
from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils.crypto import salted_hmac

from clinic.readers.oct_quality import CIRRUS_MIN


class User(AbstractUser):
    """Roles can be combined. An admin is Django's staff superuser."""

    is_clinician = models.BooleanField("clinician", default=False, help_text="Reviews patients.")
    is_technician = models.BooleanField("technician", default=False, help_text="Uploads exports.")
    must_change_password = models.BooleanField("must choose a new password at sign-in", default=False)

    sign_in_round = models.PositiveIntegerField(default=0, editable=False)  # raising it ends every session

    class Meta:
        verbose_name = "person"
        verbose_name_plural = "people"

    @property
    def is_admin(self) -> bool:
        return self.is_superuser

    def __str__(self) -> str:
        return self.get_full_name() or self.username

    def clean(self) -> None:
        """Two usernames that differ only in capitals would pass for one person in the audit trail."""
        super().clean()
        names = dict(User.objects.values_list("pk", "username"))
        renamed = names.pop(self.pk, None) != self.username
        if renamed and self.username.casefold() in {name.casefold() for name in names.values()}:
            raise ValidationError({"username": "Someone has this username, apart from capital letters."})

    def _get_session_auth_hash(self, secret: str | None = None) -> str:
        """Django ends a session whose hash differs from this, as it does after a change of password."""
        of_password = super()._get_session_auth_hash(secret)  # type: ignore[misc]
        if not self.sign_in_round:
            return of_password
        return salted_hmac(
            "sign-in round", f"{of_password} {self.sign_in_round}", secret, algorithm="sha256"
        ).hexdigest()


class Clinic(models.Model):
    """The clinic's own settings: one row."""

    name = models.CharField(max_length=120, default="Arcuate")
    time_zone = models.CharField(max_length=64, default="UTC")
    date_order = models.CharField(
        max_length=3,
        default="dmy",
        choices=[("dmy", "Day first (31 Jan 2020)"), ("mdy", "Month first (Jan 31, 2020)")],
    )
    first_eye = models.CharField(
        "eye shown on the left", max_length=2, default="OD", choices=[("OD", "Right eye"), ("OS", "Left eye")]
    )
    second_factor_required = models.BooleanField(
        "require a second factor",
        default=False,
        help_text="Everyone must then set up an authenticator app. Through a proxy it is always required.",
    )
    idle_minutes = models.PositiveSmallIntegerField(
        "sign out after this many idle minutes",
        default=15,
        validators=[MinValueValidator(2), MaxValueValidator(240)],
    )
    least_signal_strength = models.PositiveSmallIntegerField(
        "lowest Cirrus signal strength that is analysed",
        default=CIRRUS_MIN,
        blank=True,
        validators=[MinValueValidator(5), MaxValueValidator(10)],
        help_text="A weaker signal makes the layers read thinner. A change analyses the affected eyes again.",
    )

    class Meta:
        verbose_name = verbose_name_plural = "clinic settings"

    def __str__(self) -> str:
        return self.name

    @classmethod
    def get(cls) -> "Clinic":
        return cls.objects.first() or cls()
