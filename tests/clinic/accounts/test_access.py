"""Access that has ended stays ended, and nobody is left without a way out."""

import datetime as dt
import os
import stat

import pytest
from django.test import Client
from django.utils import timezone
from django_otp.plugins.otp_totp.models import TOTPDevice

from clinic import environment
from clinic.accounts.models import Clinic, User
from clinic.api import tokens
from clinic.api.models import Token

PEOPLE = "/admin/accounts/user/"


def is_in(client):
    return client.get("/account/").status_code == 200


def with_code(client, device):
    session = client.session
    session["otp_device_id"] = device.persistent_id
    session.save()
    return client


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_a_home_made_beforehand_is_closed_to_other_users(tmp_path, monkeypatch):
    tmp_path.chmod(0o755)
    monkeypatch.setenv("ARCUATE_HOME", str(tmp_path))
    assert stat.S_IMODE(environment.home().stat().st_mode) == 0o700


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
def test_in_a_shared_folder_the_database_is_closed_instead(tmp_path, monkeypatch):
    tmp_path.chmod(0o1777)
    (old := tmp_path / "arcuate.sqlite3").touch(0o644)
    monkeypatch.setenv("ARCUATE_HOME", str(tmp_path))
    umask = os.umask(0o022)
    try:
        environment.home()
        (new := tmp_path / "broker.sqlite3").touch()
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (tmp_path, old, new)] == [0o1777, 0o600, 0o600]


def test_a_lost_phone_and_a_browser_that_gave_no_code_are_both_signed_out(signed_in):
    phone, half_way = signed_in("clinician"), signed_in("clinician")
    with_code(phone, TOTPDevice.objects.create(user=phone.user))
    secret = tokens.issue(phone.user, "phone")
    assert (is_in(phone), is_in(half_way)) == (True, False)
    signed_in("admin").post(PEOPLE, {"action": "remove_second_factor", "_selected_action": phone.user.pk})
    assert (is_in(phone), is_in(half_way), tokens.find(secret)) == (False, False, None)
    assert is_in(signed_in("clinician"))


def test_removing_ones_own_second_factor_keeps_only_that_browser(signed_in, person):
    user = person("clinician")
    user.set_password("pale disc, thin rim")
    user.save()
    here, half_way = (
        with_code(signed_in("clinician"), TOTPDevice.objects.create(user=user)),
        signed_in("clinician"),
    )
    secret = tokens.issue(user, "letters")
    here.post("/account/second-factor/remove/", {"password": "pale disc, thin rim"})
    assert (is_in(here), is_in(half_way), bool(tokens.find(secret))) == (True, False, True)


@pytest.mark.parametrize("in_the_form", [True, False])
def test_ticking_active_again_brings_back_no_session_or_token(signed_in, in_the_form):
    admin, left = signed_in("admin"), signed_in("clinician")
    secret = tokens.issue(left.user, "letters")
    page, fields = f"{PEOPLE}{left.user.pk}/change/", {"username": "clinician", "is_clinician": "on"}
    if in_the_form:
        admin.post(page, fields)
    else:
        User.objects.filter(pk=left.user.pk).update(is_active=False)
    admin.post(page, fields | {"is_active": "on"})
    assert (is_in(left), tokens.find(secret)) == (False, None)
    assert is_in(signed_in("clinician"))


def test_a_clinic_that_began_on_one_machine_needs_the_second_factor_behind_a_proxy(signed_in, settings):
    client = signed_in("clinician")
    Clinic.objects.create(second_factor_required=False)
    assert is_in(client)
    assert client.get("/account/", headers={"x-forwarded-for": "192.0.2.7"}).status_code == 302
    settings.PUBLIC_URL = "https://testserver"
    assert client.get("/account/", secure=True).url.startswith("/account/second-factor/")
    assert client.get("/api/v1/patients/", secure=True).status_code == 403


@pytest.mark.parametrize(("chosen", "days"), [({}, 365), ({"days": 30}, 30)])
def test_a_token_expires_and_reloading_makes_no_second(signed_in, chosen, days):
    owner = signed_in("clinician")
    secret = owner.post("/tokens/", {"name": "letters", **chosen}).context["secret"]
    again = owner.post("/tokens/", {"name": "letters", **chosen})
    assert (again.context["secret"], "already have" in again.text) == ("", True)
    assert Token.objects.get().expires_on == timezone.localdate() + dt.timedelta(days)

    program = Client(headers={"Authorization": f"Bearer {secret}"})
    for last_day, status in (0, 200), (-1, 401):
        Token.objects.update(expires_on=timezone.localdate() + dt.timedelta(last_day))
        assert program.get("/api/v1/eyes/").status_code == status


def test_someone_without_a_role_can_always_sign_out(signed_in, person):
    User.objects.filter(pk=person().pk).update(must_change_password=True)
    Clinic.objects.create(second_factor_required=True)
    client = signed_in()
    for address, status in ("/", 200), ("/account/password/", 403), ("/audit/", 403):
        response = client.get(address)
        assert (response.status_code, 'action="/sign-out/"' in response.text) == (status, True)
    assert 'name="csrfmiddlewaretoken"' in response.text


def test_usernames_differ_in_more_than_capitals(signed_in, person):
    admin, other = signed_in("admin"), person("technician")
    person("clinician", name="cli1")
    password = dict.fromkeys(["password1", "password2"], "pale disc, thin rim")
    added = admin.post(f"{PEOPLE}add/", {"username": "CLI1", **password})
    renamed = admin.post(f"{PEOPLE}{other.pk}/change/", {"username": "Cli1", "is_active": "on"})
    assert ["errorlist" in response.text for response in (added, renamed)] == [True, True]

    twin = person("clinician", name="CLI1")  # from before the rule, and still to be edited
    assert admin.post(f"{PEOPLE}{twin.pk}/change/", {"username": "CLI1"}).status_code == 302
