from django.conf import settings
from django.db import models
from django.utils import timezone


class Token(models.Model):
    """Acts with its owner's roles. Only its hash is stored."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    name = models.CharField("what it is for", max_length=100)
    sha256 = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    used_on = models.DateField(null=True, editable=False)
    expires_on = models.DateField(null=True, editable=False)  # its last day; release 0.1.0's tokens have none

    @property
    def expired(self) -> bool:
        return self.expires_on is not None and self.expires_on < timezone.localdate()

    def __str__(self) -> str:
        return self.name
