import zoneinfo
from functools import cache
from typing import Any

from django import forms
from django.conf import settings
from django.contrib.auth import forms as auth_forms
from django.db import transaction
from django.utils.crypto import constant_time_compare
from django_otp.plugins.otp_totp.models import TOTPDevice

from clinic.accounts import first_start
from clinic.accounts.models import Clinic, User

PASSWORD_HELP = "At least 12 characters. A few unrelated words make a good one."


@cache
def time_zones() -> list[tuple[str, str]]:
    return [(name, name.replace("_", " ")) for name in sorted(zoneinfo.available_timezones() - {"localtime"})]


class Plain:
    """For a form whose labels end without a colon."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **{**kwargs, "label_suffix": ""})


class SignInForm(Plain, auth_forms.AuthenticationForm):
    error_messages = {
        **auth_forms.AuthenticationForm.error_messages,
        "invalid_login": "That username and password do not match. Capital letters count in both.",
    }


class PasswordForm(Plain, auth_forms.PasswordChangeForm):
    new_password1, new_password2 = auth_forms.SetPasswordMixin.create_password_fields(
        "New password", "New password again"
    )
    new_password1.help_text, new_password2.help_text = PASSWORD_HELP, ""

    def clean_new_password1(self) -> str:
        if self.cleaned_data["new_password1"] == self.data.get("old_password"):
            raise forms.ValidationError("Choose one that differs from the old password.")
        return self.cleaned_data["new_password1"]


class ClinicForm(Plain, forms.ModelForm):
    time_zone = forms.ChoiceField(choices=time_zones, initial="UTC")

    class Meta:
        model = Clinic
        fields = ["name", "time_zone", "date_order", "second_factor_required"]
        labels = {"name": "Clinic's name"}

    def clean_least_signal_strength(self) -> int:
        """Emptied, it goes back to the usual limit."""
        least = self.cleaned_data["least_signal_strength"]
        return Clinic().least_signal_strength if least is None else least


class FirstAdminForm(Plain, auth_forms.UserCreationForm):
    password1, password2 = auth_forms.SetPasswordMixin.create_password_fields("Password", "Password again")
    password1.help_text, password2.help_text = PASSWORD_HELP, ""
    code = forms.CharField(label="Set-up code", help_text="Printed where the server was started.")

    class Meta:
        model = User
        fields = ["username", "password1", "password2", "is_clinician", "is_technician"]
        field_classes = {"username": auth_forms.UsernameField}
        labels = {"is_clinician": "I also review patients", "is_technician": "I also upload exports"}
        help_texts = dict.fromkeys(["username", "is_clinician", "is_technician"], "")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not settings.PUBLIC_URL:  # then only this machine reaches the page
            del self.fields["code"]

    def clean_code(self) -> None:
        if not constant_time_compare(self.cleaned_data["code"].lower(), first_start.code()):
            raise forms.ValidationError("That is not the code that the server printed.")


class CodeForm(Plain, forms.Form):
    code = forms.CharField(
        label="Six-digit code",
        max_length=12,
        widget=forms.TextInput({"inputmode": "numeric", "autocomplete": "one-time-code", "autofocus": True}),
    )

    def __init__(self, device: TOTPDevice, *args: Any) -> None:
        super().__init__(*args)
        self.device = device

    def clean_code(self) -> None:
        with transaction.atomic():
            device = TOTPDevice.objects.select_for_update().get(pk=self.device.pk)
            allowed, _ = device.verify_is_allowed()
            right = device.verify_token(self.cleaned_data["code"].replace(" ", ""))
        if not allowed:
            raise forms.ValidationError("Too many wrong codes. Wait a little, then try again.")
        if not right:
            raise forms.ValidationError("That code is wrong or has been used. Try the next one.")
