"""Letting someone back in, without e-mail."""

from axes.utils import reset
from django.utils.crypto import get_random_string
from django.utils.module_loading import import_string
from django_otp.plugins.otp_totp.models import TOTPDevice

from clinic.accounts import audit
from clinic.accounts.models import User

LEGIBLE = "abcdefghjkmnpqrstuvwxyz23456789"


def mark_reset(person: User) -> None:
    """The caller saves the person, with a password that someone else has set."""
    person.must_change_password = True
    for end in import_string("clinic.wiring.AFTER_PASSWORD_RESET"):
        end(person)


def unlock(person: User, by: User | None) -> None:
    reset(username=person.username)
    audit.record(by, "changed", "lock-out lifted", person=person.pk)


def reset_password(person: User, by: User | None) -> str:
    """Returns a password that is good for choosing a new one. The person's sessions end."""
    password = "-".join(get_random_string(4, LEGIBLE) for _ in range(4))
    person.set_password(password)
    mark_reset(person)
    person.save(update_fields=["password", "must_change_password"])
    reset(username=person.username)
    audit.record(by, "changed", "password reset", person=person.pk)
    return password


def remove_second_factor(person: User, by: User | None) -> None:
    TOTPDevice.objects.filter(user=person).delete()
    audit.record(by, "changed", "second factor removed", person=person.pk)
