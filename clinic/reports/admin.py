import ssl
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import QuerySet
from django.http import HttpRequest

from clinic.reports.models import Archive


class ArchiveForm(forms.ModelForm):
    def clean(self) -> dict[str, Any]:
        from clinic.reports.network import tls_context

        data = super().clean() or {}
        try:
            tls_context(data.get("authority", ""), data.get("client_certificate", ""))
        except (ssl.SSLError, OSError, TypeError, ValueError):
            raise forms.ValidationError(
                "The certificate authority or the client certificate cannot be read as PEM. "
                "The key must have no password."
            ) from None
        return data


@admin.register(Archive)
class ArchiveAdmin(admin.ModelAdmin):
    form = ArchiveForm
    list_display = ["name", "host", "port", "ae_title", "tls", "enabled"]
    actions = ["test"]

    @admin.action(description="Test the connection")
    def test(self, request: HttpRequest, archives: QuerySet) -> None:
        from clinic.reports.network import Undelivered, association

        for archive in archives:
            try:
                with association(archive):
                    self.message_user(request, f"{archive} answers and accepts PDF reports.")
            except Undelivered as error:
                self.message_user(request, f"{archive}: {error}", messages.ERROR)
