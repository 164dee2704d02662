from clinic.accounts.models import Clinic
from clinic.records.loading import value_of
from tests.clinic.intake.exports import exams, patient, send
from tests.clinic.readers import made


def test_the_clinics_limit_holds_for_scans_already_on_record(signed_in):
    admin, clinic = signed_in("admin"), Clinic.objects.create()
    send(made.cirrus_xml(strength=6))

    def reasons_at(least):
        form = admin.get(address := f"/admin/accounts/clinic/{clinic.pk}/change/").context["adminform"].form
        answers = {name: value for name, value in form.initial.items() if value not in (None, False)}
        assert admin.post(address, answers | {"least_signal_strength": least}).status_code == 302
        return {value_of(exam).unusable for exam in exams()}, patient().eyes.get(side="OS").revision

    (usual, first), (lower, second), (higher, third) = map(reasons_at, ("", 6, 8))
    assert usual == {"The signal strength is 6, below 7."}
    assert (lower, higher) == ({""}, {"The signal strength is 6, below 8."})
    assert first < second < third
