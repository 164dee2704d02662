from django import forms
from django.contrib import messages
from django.db import transaction
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from clinic.accounts.forms import Plain
from clinic.accounts.models import User
from clinic.accounts.roles import EVERY_ROLE, SignedInRequest, allow
from clinic.api import tokens
from clinic.api.models import Token

SPANS = [
    (30, "30 days"),
    (90, "90 days"),
    (tokens.A_YEAR, "A year"),
    (730, "Two years"),
    (1826, "Five years"),
]


class TokenForm(Plain, forms.Form):
    name = forms.CharField(label="What it is for", max_length=100)
    days = forms.TypedChoiceField(
        label="It works for",
        choices=SPANS,
        coerce=int,
        initial=tokens.A_YEAR,
        required=False,
    )


@transaction.atomic
def _issue_once(owner: User, form: TokenForm) -> str:
    """Reloading the page sends the form again, so a name that is in use makes no second token."""
    User.objects.select_for_update().get(pk=owner.pk)  # a double click takes turns here
    name = form.cleaned_data["name"]
    if any(not token.expired for token in owner.tokens.filter(name=name)):
        form.add_error("name", "You already have a token of this name. Revoke it, or choose another name.")
        return ""
    return tokens.issue(owner, name, form.cleaned_data["days"] or tokens.A_YEAR)


def _revocable(request: SignedInRequest) -> QuerySet:
    return Token.objects.all() if request.user.is_admin else request.user.tokens.all()


@allow(*EVERY_ROLE)
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: SignedInRequest) -> HttpResponse:
    form, secret = TokenForm(request.POST or None), ""
    if form.is_valid() and (secret := _issue_once(request.user, form)):
        form = TokenForm()
    listed = _revocable(request).select_related("user").order_by("-pk")
    return render(request, "api/tokens.html", {"form": form, "secret": secret, "tokens": listed})


@allow(*EVERY_ROLE)
@require_POST
def revoke(request: SignedInRequest, pk: int) -> HttpResponse:
    tokens.revoke(_revocable(request).filter(pk=pk), request.user)
    messages.success(request, "That token no longer works.")
    return redirect("api:tokens")
