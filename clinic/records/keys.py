"""Secret keys that belong to the clinic's records and not to its server, so that a restore keeps them."""

import hashlib
import hmac
from functools import cache
from typing import Literal, get_args

from django.conf import settings

from clinic.records.models import Key

Purpose = Literal["research code", "research shift", "erasure"]


def _stored(purpose: Purpose) -> bytes:
    # Made as Django's `salted_hmac` makes its key, which gave the research codes of release 0.1.0.
    first = hashlib.sha256((purpose + settings.SECRET_KEY).encode()).digest()
    return bytes(Key.objects.get_or_create({"value": first}, purpose=purpose)[0].value)


key_for = cache(_stored)


def make_all() -> None:
    """Store every key now, so that each backup holds them."""
    key_for.cache_clear()
    for purpose in get_args(Purpose):
        _stored(purpose)


def signature(purpose: Purpose, text: str) -> str:
    """A keyed hash of the text, in hexadecimal."""
    return hmac.digest(key_for(purpose), text.encode(), "sha256").hex()
