import pytest
from django.urls import reverse

from clinic.records import merging
from clinic.reports.letter import letter
from clinic.reports.report import make_report
from clinic.review import referring
from tests import hazards
from tests.support import one_line, values_of


@pytest.fixture
def patient(db):
    return hazards.filed(hazards.quiet_record())


@pytest.fixture
def consultant(signed_in):
    return signed_in("clinician", name="Okafor")


def lists_of(client):
    """The questions for this clinician, those of theirs that were closed, and those for others."""
    lists = client.get(reverse("review:referrals")).context["lists"]
    return [[referral.question for referral, _ in lines] for _, lines in lists]


def test_a_question_waits_for_the_consultant_whose_plan_answers_it(patient, doctor, consultant, sign):
    asked = {"to": consultant.user.pk, "question": "Is <b>this</b> real?\r\nSee the disc."}
    for _ in range(2):
        assert doctor.post(reverse("review:refer", args=[patient.key]), asked).status_code == 302
    question = "Is <b>this</b> real?\nSee the disc."
    assert "Referred: To Okafor" in letter(make_report(patient))
    sign(patient, plan="Continue meanwhile")
    assert (lists_of(consultant), lists_of(doctor)) == ([[question], [], []], [[], [], [question]])

    page = consultant.get(url := reverse("review:overview", args=[patient.key]))
    assert "Referrals (1)" in page.text and "Is &lt;b&gt;this" in page.text and "<b>this" not in page.text
    form = values_of(page) | {"OD": "agree", "OS": "agree"}
    assert "Answer the question" in consultant.post(url, form).text
    assert [consultant.post(url, form | {"plan": "Not real"}).status_code for _ in range(2)] == [302, 302]
    assert patient.referrals.get().answer == "Not real"
    assert (lists_of(consultant), lists_of(doctor)) == ([[], [], []], [[], [question], []])


def test_a_question_that_came_after_the_page_is_not_answered_unseen(patient, doctor, consultant):
    page = consultant.get(url := reverse("review:overview", args=[patient.key]))
    referring.refer(patient, doctor.user, consultant.user, "Operate?")
    refused = consultant.post(url, values_of(page) | {"OD": "agree", "OS": "agree", "plan": "Continue"})
    assert refused.status_code == 409 and "Operate?" in refused.text
    assert patient.referrals.open().exists()


def test_of_two_answers_the_second_is_refused_and_kept_in_its_form(patient, doctor, consultant, overview):
    referral = referring.refer(patient, doctor.user, consultant.user, "Operate?")
    url = reverse("review:answer_referral", args=[referral.pk])
    assert [consultant.post(url, {"answer": "Not yet"}).status_code for _ in range(2)] == [302, 302]
    late = doctor.post(url, {"answer": "At once"})
    assert late.status_code == 409 and "answered: “Not yet”" in late.text and "At once" in late.text
    assert doctor.post(reverse("review:withdraw_referral", args=[referral.pk])).status_code == 409
    assert "Okafor answered:" in one_line(overview(patient).text)


def test_urgent_patients_lead_and_a_leavers_questions_are_marked(patient, doctor, consultant):
    urgent = hazards.filed(hazards.HAZARDS["homonymous"].record())
    for one, question in ((patient, "First"), (urgent, "Second"), (patient, "Third")):
        referral = referring.refer(one, doctor.user, consultant.user, question)
    doctor.post(reverse("review:withdraw_referral", args=[referral.pk]))
    assert lists_of(consultant)[0] == ["Second", "First"]
    consultant.user.is_active = False
    consultant.user.save()
    assert "no longer answer" in doctor.get(reverse("review:referrals")).text
    for nobody in (consultant.user, doctor.user):
        page = doctor.post(reverse("review:refer", args=[patient.key]), {"to": nobody.pk, "question": "?"})
        assert "to" in page.context["form"].errors


def test_a_referral_follows_a_merge_and_its_reversal(patient_with, doctor, consultant):
    gone, kept = patient_with(), patient_with()
    referring.refer(gone, doctor.user, consultant.user, "Operate?")
    merge = merging.merge(gone, kept, None)
    assert kept.referrals.count() == 1
    merging.unmerge(merge, None)
    assert (gone.referrals.count(), kept.referrals.count()) == (1, 0)
