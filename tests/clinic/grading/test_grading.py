import datetime as dt
from dataclasses import replace

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.urls import reverse

from clinic.grading import grades, labels
from clinic.grading.field_check import against_graders
from clinic.grading.grades import NotGraded, Opinion
from clinic.grading.models import Grade, Grading
from clinic.records import merging
from clinic.records.filing import Filing, file_exams
from clinic.records.loading import values_of
from ml.exams import RnflScan
from ml.simulation.fields import Course, simulate_fields
from tests.support import serious_findings

RNFL = "rnfl-progression"
STABLE = Opinion("stable")


@pytest.fixture
def graders(person):
    return [person("clinician", name=name) for name in ("anselm", "bertha", "cosimo")]


def test_two_like_answers_settle_an_eye(eye_with, graders, yearly_dates):
    eye, worse = eye_with(), Opinion("progressing", yearly_dates[2])
    grades.grade(eye, RNFL, graders[0], worse)
    assert (grades.next_eye(graders[0], RNFL), grades.next_eye(graders[1], RNFL)) == (None, eye.pk)
    assert eye.gradings.get().answer == ""
    with pytest.raises(NotGraded):
        grades.grade(eye, RNFL, graders[0], worse)
    grades.grade(eye, RNFL, graders[1], worse)
    assert (eye.gradings.get().state, Opinion.of(eye.gradings.get())) == ("agreed", worse)
    with pytest.raises(NotGraded):
        grades.grade(eye, RNFL, graders[2], STABLE)


def test_another_visit_is_a_disagreement_that_only_a_third_clinician_settles(eye_with, graders, yearly_dates):
    eye, early, late = (
        eye_with(),
        Opinion("progressing", yearly_dates[1]),
        Opinion("progressing", yearly_dates[3]),
    )
    grades.grade(eye, RNFL, graders[0], late)
    grades.grade(eye, RNFL, graders[1], early)
    assert grades.opinions(eye.gradings.get()) == [early, late]
    for judge, opinion in ((graders[0], late), (graders[2], STABLE)):
        with pytest.raises(NotGraded):
            grades.adjudicate(eye, RNFL, judge, opinion)
    grades.adjudicate(eye, RNFL, graders[2], early)
    assert (eye.gradings.get().state, eye.gradings.get().since) == ("adjudicated", yearly_dates[1])
    assert (grades.agreement(RNFL).same_answer, grades.agreement(RNFL).same_in_full) == (1, 0)


@pytest.mark.parametrize(
    "opinion",
    [
        Opinion("progressing"),
        Opinion("progressing", dt.date(2015, 3, 1)),
        Opinion("glaucoma"),
        Opinion("stable", severity="early"),
    ],
)
def test_an_impossible_answer_is_not_recorded(eye_with, graders, opinion):
    with pytest.raises(NotGraded):
        grades.grade(eye_with(), RNFL, graders[0], opinion)
    assert not Grading.objects.exists()


def test_both_graders_answer_for_the_tests_that_the_first_one_saw(eye_with, graders):
    eye = eye_with()
    seen = [exam.pk for exam in grades.exams_to_grade(eye, RNFL)]
    with pytest.raises(NotGraded, match="changed"):
        grades.grade(eye, RNFL, graders[0], STABLE, seen[:-1])
    grades.grade(eye, RNFL, graders[0], STABLE, seen)
    file_exams([Filing(eye.pk, replace(values_of(eye, RnflScan)[0], date=dt.date(2024, 1, 1)))])
    assert [exam.pk for exam in grades.exams_to_grade(eye, RNFL)] == seen
    grades.grade(eye, RNFL, graders[1], STABLE, seen)
    grades.grade_afresh(eye.gradings.get(), graders[0])
    assert len(grades.exams_to_grade(eye, RNFL)) == 6 and grades.next_eye(graders[0], RNFL) == eye.pk


def test_a_label_follows_a_merge_and_falls_with_a_misfiled_scan(
    eye_with, patient_with, graders, django_capture_on_commit_callbacks
):
    eye, kept = eye_with(), patient_with([])
    for grader in graders[:2]:
        grades.grade(eye, RNFL, grader, STABLE)
    with django_capture_on_commit_callbacks() as after_commit:
        merging.merge(eye.patient, kept, None)
    for callback in after_commit:
        if getattr(callback, "func", None) is grades.set_aside_stale:
            callback()
    eye = grades.current(RNFL).get().eye
    assert eye.patient == kept
    eye.exams.last().delete()
    grades.set_aside_stale([eye.pk])
    assert not grades.current(RNFL).exists() and grades.next_eye(graders[0], RNFL) == eye.pk


def test_a_diagnosis_covers_only_the_last_year(eye_with, yearly_dates):
    assert [exam.date for exam in grades.exams_to_grade(eye_with(), "diagnosis")] == yearly_dates[-2:]


def test_only_ones_own_last_answer_can_be_taken_back(eye_with, graders):
    eye = eye_with()
    first, second = (grades.grade(eye, RNFL, grader, STABLE) for grader in graders[:2])
    with pytest.raises(NotGraded):
        grades.take_back(graders[1], RNFL, first.pk)
    grades.take_back(graders[1], RNFL, second.pk)
    assert (eye.gradings.get().state, eye.gradings.get().answer) == ("open", "")
    grades.take_back(graders[0], RNFL, first.pk)
    assert not Grading.objects.exists()


def test_the_pages_hide_identity_models_and_other_graders(eye_with, graders, signed_in, work, yearly_dates):
    eye = eye_with(family_name="Quixote", patient_id="Z99831")
    work()
    second, third = signed_in("clinician", name="bertha"), signed_in("clinician", name="cosimo")
    address = reverse("grading:grade", args=[RNFL, eye.pk])

    def answers_panel():
        return [line for line in second.get(address).text.splitlines() if "csrf" not in line]

    before = answers_panel()
    grades.grade(eye, RNFL, graders[0], Opinion("progressing", yearly_dates[2]))
    assert answers_panel() == before
    seen = " ".join(str(exam.pk) for exam in eye.exams.all())
    assert second.post(address, {"answer": "stable", "seen": seen}).status_code == 302
    settle = reverse("grading:adjudicate", args=[RNFL, eye.pk])
    assert second.get(settle).status_code == 302
    for html in ("".join(before), third.get(settle).text):
        assert "Worse from visit 3" in html
        assert not [
            word
            for word in ("Quixote", "Z99831", "anselm", "data-heatmap", "Change score", "criterion")
            if word in html
        ]
    assert "bertha" not in html


def answer(client, eye, value, page="grade"):
    seen = " ".join(str(exam.pk) for exam in eye.exams.all())
    return client.post(reverse(f"grading:{page}", args=[RNFL, eye.pk]), {"answer": value, "seen": seen})


def said(client):
    return [str(message) for message in client.get(reverse("grading:home")).context["messages"]]


@pytest.mark.parametrize("at_once", [False, True])
def test_a_second_press_goes_where_the_first_did(eye_with, signed_in, monkeypatch, at_once):
    eye, following, client = eye_with(), eye_with(), signed_in("clinician")
    first = answer(client, eye, "stable")
    if at_once:  # the page's own check ran before the first press was stored
        answers = iter([True, False])
        monkeypatch.setattr(grades, "may_grade", lambda *_: next(answers))
    assert (
        answer(client, eye, "stable").url == first.url == reverse("grading:grade", args=[RNFL, following.pk])
    )
    monkeypatch.undo()
    assert said(client) == []
    assert answer(client, eye, "ungradable").url == first.url
    assert (
        said(client) == ["Your earlier answer for that eye stands."]
        and Grade.objects.get().answer == "stable"
    )


def test_a_second_press_does_not_end_an_adjudicators_round(eye_with, graders, signed_in):
    eyes, client = [eye_with(), eye_with()], signed_in("clinician")
    for eye in eyes:
        grades.grade(eye, RNFL, graders[0], STABLE)
        grades.grade(eye, RNFL, graders[1], Opinion("ungradable"))
    went = {answer(client, eyes[0], "stable", "adjudicate").url for _ in range(2)}
    assert went == {reverse("grading:adjudicate", args=[RNFL, eyes[1].pk])} and said(client) == []


@pytest.mark.parametrize(("visits", "words"), [(3, "is back in the queue"), (2, "once it has scans from 3")])
def test_grading_afresh_says_whether_the_eye_is_queued(eye_with, signed_in, visits, words):
    eye, client = eye_with(patient_id="7"), signed_in("clinician")
    eye.exams.filter(pk__in=[exam.pk for exam in eye.exams.all()][visits:]).delete()
    labels.import_labels(b"patient,eye,label\n7,OS,stable\n", RNFL, None, trust_ids=True)
    address = reverse("grading:afresh", args=[RNFL, eye.gradings.get().pk])
    for _ in range(2):
        assert words in client.post(address, follow=True).text
    assert grades.waiting_for(client.user, RNFL) == (visits == 3)


def test_graders_see_the_stored_analysis_of_just_the_tests_being_graded(eye_with, signed_in, work):
    eye, client = eye_with(), signed_in("clinician")
    address = reverse("grading:grade", args=["diagnosis", eye.pk])
    page = client.get(address).text
    assert "being prepared" in page and "<fieldset disabled" in page and "data-visit=" not in page
    work("today")
    [series] = client.get(address).context["tests"].series
    assert [(visit, row.is_baseline) for visit, row in series.rows] == [(1, True), (2, False)]


def test_field_gradings_check_the_verdict(patient_with, graders, signed_in, work):
    days = [dt.date(2012 + year, 1, 5) for year in range(9)]
    for rate, opinion in ((2.5, Opinion("progressing", days[3])), (0.0, STABLE)):
        fields = simulate_fields(Course(rate_db=rate), eye="OS", dates=days, age=60, seed=1)
        eye = patient_with(fields).eyes.get(side="OS")
        work("today")
        assert (
            "Pattern deviation"
            in signed_in("clinician").get(reverse("grading:grade", args=["field-progression", eye.pk])).text
        )
        for grader in graders[:2]:
            grades.grade(eye, "field-progression", grader, opinion)
    verdict = against_graders()[0]
    assert (verdict.progressing, verdict.stable, verdict.sensitivity, verdict.specificity) == (1, 1, 1, 1)
    assert (
        "The methods against"
        in signed_in("clinician").get(reverse("grading:settled", args=["field-progression"])).text
    )


def test_a_table_labels_the_right_eyes_and_names_each_row_that_it_cannot_use(eye_with, graders, yearly_dates):
    good, graded, _ = (eye_with(patient_id=name) for name in ("007", "graded", "twice"))
    for issuer in "AB":
        eye_with(patient_id="shared", issuer=issuer)
    grades.grade(graded, RNFL, graders[0], STABLE)
    table = """Patient ID;Eye;Label;First progression
007;L;Progression;2016-11-20
007;R;stable;
graded;OS;progressing;2017-03-01
shared;OS;stable;
twice;OS;stable;
twice;OS;progressing;2017-03-01
nobody;OS;stable;
007;OS;perhaps;
"""
    for _ in range(2):
        stored, problems = labels.import_labels(table.encode("utf-8-sig"), RNFL, None, trust_ids=True)
    assert stored == 1 and Opinion.of(good.gradings.get()) == Opinion("progressing", yearly_dates[2])
    expected = {3: "no test", 4: "is kept", 5: "2 patients", 6: "Row 7", 8: "no patient has", 9: "perhaps"}
    assert [problem.row for problem in problems] == list(expected)
    assert all(expected[problem.row] in problem.message for problem in problems)


def test_a_label_needs_more_than_an_id_that_fits(eye_with):
    eye = eye_with(patient_id="1", family_name="Abara", birth_date=dt.date(1950, 3, 4))

    def imported(family_name, birth_date):
        table = f"patient,eye,label,family_name,birth_date\n1,OS,stable,{family_name},{birth_date}\n"
        return [problem.message for problem in labels.import_labels(table.encode(), RNFL, None)[1]]

    assert "another name" in imported("Stranger", "1950-03-04")[0]
    assert "no birth date confirms" in imported("Abara", "")[0]
    assert not eye.gradings.exists()
    assert imported("Abara", "1950-03-04") == [] and eye.gradings.get().answer == "stable"


def test_a_table_without_labels_is_refused_on_the_page(signed_in):
    upload = {"question": RNFL, "table": SimpleUploadedFile("labels.csv", b"patient,eye\n1,OD\n")}
    assert (
        "no column named label" in signed_in("clinician").post(reverse("grading:import_labels"), upload).text
    )


@pytest.mark.browser
def test_a_clinician_grades_by_keyboard(page_as, eye_with, yearly_dates, work):
    first, second = eye_with(pixels=True), eye_with(worsening=False)
    work("today")
    page = page_as("clinician")
    page.goto(reverse("grading:next", args=[RNFL]))
    page.keyboard.press("3")
    assert page.locator("[data-visit].worse").count() == 3 and serious_findings(page) == []
    page.keyboard.press("Enter")
    page.wait_for_url(f"**/{second.pk}/")
    page.keyboard.press("s")
    page.keyboard.press("Enter")
    page.wait_for_url("**/grading/")
    assert list(Grade.objects.values_list("grading__eye", "answer", "since")) == [
        (first.pk, "progressing", yearly_dates[2]),
        (second.pk, "stable", None),
    ]
