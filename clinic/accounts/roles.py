"""Who may open a page."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponseBase

from clinic.accounts.models import Clinic, User

CLINICIAN, TECHNICIAN, ADMIN = "clinician", "technician", "admin"
EVERY_ROLE = (CLINICIAN, TECHNICIAN, ADMIN)

View = Callable[..., HttpResponseBase]


class ClinicRequest(HttpRequest):
    """A request that has passed `middleware.Gate`. For annotations only."""

    clinic: Clinic


class SignedInRequest(ClinicRequest):
    """What a view behind `allow` is given. For annotations only."""

    user: User


def person_of(request: HttpRequest) -> User:
    """Who is signed in, for Django admin's and the API's methods, whose requests are typed for anyone."""
    if not isinstance(request.user, User):
        raise PermissionDenied
    return request.user


def has_role(user: Any, roles: Iterable[str]) -> bool:
    return user.is_authenticated and any(getattr(user, f"is_{role}") for role in roles)


def public(view: View) -> View:
    """Open a view to strangers. One with neither this nor `allow` is closed to everybody."""
    view.public = True  # type: ignore[attr-defined]
    return view


def allow(*roles: str) -> Callable[[View], View]:
    """Open a view to people with any of these roles."""

    def decorate(view: View) -> View:
        @wraps(view)
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                return redirect_to_login(request.path)
            if not has_role(request.user, roles):
                raise PermissionDenied
            return view(request, *args, **kwargs)

        guarded.roles = roles  # type: ignore[attr-defined]
        return guarded

    return decorate
