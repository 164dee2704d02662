"""Making, checking and revoking API tokens."""

import hashlib
import secrets

from django.db.models import QuerySet
from django.utils import timezone

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.api.models import Token


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def issue(user: User, name: str) -> str:
    """The secret, which cannot be shown again."""
    secret = secrets.token_urlsafe(32)
    token = Token.objects.create(user=user, name=name, sha256=_hash(secret))
    audit.record(user, "changed", "API token made", token=token.pk)
    return secret


def find(secret: str) -> Token | None:
    token = Token.objects.select_related("user").filter(sha256=_hash(secret), user__is_active=True).first()
    if token and token.used_on != timezone.localdate():
        Token.objects.filter(pk=token.pk).update(used_on=timezone.localdate())
    return token


def revoke(tokens: QuerySet, actor: User | None) -> None:
    for pk in tokens.values_list("pk", flat=True):
        audit.record(actor, "changed", "API token revoked", token=pk)
    tokens.delete()


def revoke_all(person: User) -> None:
    revoke(person.tokens.all(), None)
