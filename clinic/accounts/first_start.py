"""The first start: making the admin and naming the clinic."""

from django.conf import settings
from django.db import transaction
from django.utils.crypto import salted_hmac

from clinic.accounts.models import Clinic, User


def is_due() -> bool:
    return not settings.DEMO and not User.objects.exists()


def code() -> str:
    """The code that making the first admin asks for.

    Printed on the server's console. Behind a proxy, it keeps others on the network from coming first.
    """
    return salted_hmac("first start", "", algorithm="sha256").hexdigest()[:16]


@transaction.atomic
def finish(admin: User, clinic: Clinic) -> bool:
    """Make the first admin. False if somebody else has just done it."""
    Clinic.objects.select_for_update().get_or_create(pk=1)  # two at once take turns here
    if not is_due():
        return False
    clinic.pk = 1
    clinic.save()
    admin.is_staff = admin.is_superuser = True
    admin.save()
    return True
