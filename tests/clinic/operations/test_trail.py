import datetime as dt
import io
import zipfile

from auditlog.models import LogEntry
from django.utils import timezone

from clinic.accounts import audit, recovery
from clinic.api import tokens
from clinic.operations import patient_data


def lines(client, address="/audit/", **filters):
    return client.get(address, filters).context["lines"]


def test_a_look_at_a_list_is_one_row_on_each_patients_trail(signed_in, patient_with):
    first, second, unseen = (patient_with([], patient_id=str(n)) for n in range(3))
    admin = signed_in("admin")
    audit.record(admin.user, "saw", "worklist", [first.key, second.key])
    assert LogEntry.objects.filter(changes_text="worklist").count() == 1
    found = [
        [line.what for line in lines(admin, f"/audit/{patient.key}/")] for patient in (first, second, unseen)
    ]
    assert found == [["worklist"], ["worklist"], []]

    patient_data.export(first, out := io.BytesIO(), None)
    exported = zipfile.ZipFile(out).read("audit.json").decode()
    assert ("worklist" in exported, str(second.key) in exported) == (True, False)


def test_a_list_that_refreshes_itself_adds_only_who_is_new_on_it(person, patient_with):
    keys = [patient_with([], patient_id=str(n)).key for n in range(3)]
    token = audit.origin.set(audit.Origin(polling=True))
    for shown in keys[:2], keys[:2], keys, keys:
        audit.record(person("clinician"), "saw", "worklist", shown)
    audit.origin.reset(token)
    rows = LogEntry.objects.filter(changes_text="worklist").order_by("pk")
    assert [len(audit.keys_in(row)) for row in rows] == [2, 1]


def test_people_are_named_wherever_they_are_known(signed_in):
    admin, ada = signed_in("admin"), signed_in("clinician", name="ada")
    tokens.issue(ada.user, "letters")
    temporary = recovery.reset_password(ada.user, admin.user)
    ada.force_login(ada.user, "django.contrib.auth.backends.ModelBackend")
    new = dict.fromkeys(["new_password1", "new_password2"], "pale disc, thin rim")
    ada.post("/account/password/", {"old_password": temporary, **new})
    said = [(line.who, line.what, line.other_record) for line in lines(admin, action="changed")]
    assert said[:4] == [
        ("ada", "own password", ""),
        ("ada", "person", "ada"),
        ("admin", "password reset", "ada"),
        ("The server", "person", "ada"),
    ]
    assert ("admin", "API token revoked", "ada") in said


def test_the_trail_is_narrowed_by_action_and_date(signed_in):
    admin, today = signed_in("admin"), timezone.localdate()
    audit.record(None, "exported", "backup")
    yesterday = today - dt.timedelta(1)
    assert [line.what for line in lines(admin, action="exported", start=today, end=today)] == ["backup"]
    assert lines(admin, end=yesterday) == lines(admin, start=today + dt.timedelta(1)) == []
    assert "Enter a valid date" in admin.get("/audit/", {"start": "soon"}).text
