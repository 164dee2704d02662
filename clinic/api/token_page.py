from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from clinic.accounts.roles import EVERY_ROLE, SignedInRequest, allow
from clinic.api import tokens
from clinic.api.models import Token

TokenForm = forms.modelform_factory(Token, fields=["name"])


def _revocable(request: SignedInRequest) -> QuerySet:
    return Token.objects.all() if request.user.is_admin else request.user.tokens.all()


@allow(*EVERY_ROLE)
@require_http_methods(["GET", "HEAD", "POST"])
def page(request: SignedInRequest) -> HttpResponse:
    form, secret = TokenForm(request.POST or None), ""
    if form.is_valid():
        form, secret = TokenForm(), tokens.issue(request.user, form.cleaned_data["name"])
    listed = _revocable(request).select_related("user").order_by("-pk")
    return render(request, "api/tokens.html", {"form": form, "secret": secret, "tokens": listed})


@allow(*EVERY_ROLE)
@require_POST
def revoke(request: SignedInRequest, pk: int) -> HttpResponse:
    tokens.revoke(_revocable(request).filter(pk=pk), request.user)
    messages.success(request, "That token no longer works.")
    return redirect("api:tokens")
