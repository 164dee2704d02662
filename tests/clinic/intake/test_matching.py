import datetime as dt
from dataclasses import replace

import pytest

from clinic.intake import decisions, names, outcomes, waiting
from clinic.readers.contents import Identity
from clinic.records import corrections, merging
from clinic.records.corrections import Cannot
from clinic.records.models import Exam, Patient
from ml.fields import doubts
from tests.clinic.intake.exports import (
    ANA,
    BEN,
    dicom,
    exams,
    fields,
    intake_work,
    patient,
    report,
    send,
    states,
    table,
)

pytestmark = pytest.mark.django_db
OTHER_DAY = dt.date(1950, 4, 13)


@pytest.mark.parametrize(
    ("changes", "state", "patients"),
    [
        ({"family_name": "RÚIZ", "given_name": "A."}, "imported", 1),
        ({"issuer": ""}, "imported", 1),
        ({"birth_date": OTHER_DAY}, "waiting", 1),
        ({"given_name": "Eva"}, "waiting", 1),
        ({"family_name": "Diaz"}, "waiting", 1),
        ({"issuer": "", "birth_date": OTHER_DAY}, "waiting", 1),
        ({"patient_id": ""}, "waiting", 1),
        ({"patient_id": "999"}, "waiting", 1),
        ({"patient_id": "123", "family_name": "", "given_name": ""}, "waiting", 1),
        ({"issuer": "Elsewhere"}, "waiting", 1),
        ({"birth_date": None, "family_name": "", "given_name": ""}, "waiting", 1),
        ({"patient_id": "999", "given_name": "Pilar"}, "imported", 2),
        ({"issuer": "Elsewhere", "family_name": "Li", "birth_date": OTHER_DAY}, "imported", 2),
    ],
)
def test_a_second_file(changes, state, patients):
    first, second = fields(2)
    send(dicom(first))
    known = patient()
    assert states(send(dicom(second, **changes))) == [state]
    assert Patient.objects.count() == patients
    assert Exam.objects.filter(eye__patient=known).count() == (
        2 if (state, patients) == ("imported", 1) else 1
    )
    assert len(waiting.for_patient(known)) == len(waiting.patients_among([known.pk])) == (state == "waiting")


@pytest.mark.parametrize(
    ("ours", "theirs", "same"),
    [
        ("O'Neil^Mary Jane", "ONEIL^MARY", True),
        ("Garcia-Lopez^Ana", "Garcia^Ana", True),
        ("Ruiz Ana^", "Ruiz^Ana", True),
        ("Ana^Ruiz", "Ruiz^Ana", True),
        ("Smith^John", "Smith^Joan", False),
        ("Smith^J", "Jones^S", False),
        ("^Ana", "Ruiz^Ana", False),
    ],
)
def test_names(ours, theirs, same):
    a, b = (Identity(family_name=n.split("^")[0], given_name=n.split("^")[1]) for n in (ours, theirs))
    assert names.agree(a, b) == names.agree(b, a) == same


def test_a_wrong_id_shows_on_both_patients_and_is_decided_once():
    send(dicom(fields()[0]), dicom(fields(who=BEN, seed=2)[0], BEN))
    later = [dicom(field, BEN, patient_id=ANA.patient_id) for field in fields(4, who=BEN, seed=2)[1:]]
    batch = send(*later[:2])
    assert [len(waiting.for_patient(patient(who))) for who in (ANA, BEN)] == [2, 2]
    subject = decisions.held().first()
    decisions.assign(subject, patient(BEN), None)
    with pytest.raises(Cannot, match="already decided"):
        decisions.assign(subject, patient(ANA), None)
    intake_work()
    assert states(batch) == ["imported", "imported"]
    assert states(send(later[2])) == ["imported"]
    assert (len(exams(ANA)), len(exams(BEN)), patient(BEN).shown_id) == (1, 4, BEN.patient_id)
    assert waiting.for_patient(patient(ANA)) == []


def test_files_that_name_nobody_are_decided_one_by_one():
    send(*(dicom(field, Identity()) for field in fields(2)))
    first, second = decisions.held()
    decisions.as_new_patient(first, "N1", None)
    intake_work()
    assert Exam.objects.count() == 1
    with pytest.raises(Cannot, match="belongs to another"):
        decisions.as_new_patient(second, "N1", None)
    decisions.discard(second, None)
    assert outcomes.of(second.upload).state == "dismissed"


def test_the_file_can_correct_the_record():
    first, second = fields(2)
    send(dicom(first))
    send(dicom(second, birth_date=OTHER_DAY))
    decisions.assign(decisions.held().get(), patient(), None, correct_record=True)
    intake_work()
    assert (patient().birth_date, len(exams())) == (OTHER_DAY, 2)


def test_a_waiting_file_shows_on_a_patient_added_later():
    send(dicom(fields()[0], patient_id=""))
    assert len(waiting.for_patient(decisions.add_patient(ANA, None))) == 1
    assert waiting.for_patient(decisions.add_patient(BEN, None)) == []


def test_a_conflict_within_one_batch_ends_alike_in_either_order():
    first, second = fields(2)
    files = [dicom(first), dicom(second, birth_date=OTHER_DAY)]
    forward = states(send(*files))
    Patient.objects.all().delete()
    assert states(send(*files[::-1])) == forward[::-1] and sorted(forward) == ["imported", "waiting"]


def test_two_tables_patient_one_stay_strangers():
    send(table(("1", fields(3, seed=1))))
    assert states(send(table(("1", fields(3, seed=2))))) == ["imported"]
    send(report(fields(seed=3)[0], replace(ANA, patient_id="1")))
    assert sorted(p.eyes.get(side="OD").exams.count() for p in Patient.objects.all()) == [1, 3, 3]


def test_a_table_sent_again_resaved_or_grown_is_the_same_table():
    one, two = fields(4, seed=1), fields(4, seed=2)
    first = table(("1", one[:3]), ("2", two[:3]))
    send(first)
    assert states(send(first, b"\xef\xbb\xbf" + first.replace(b",", b";"))) == ["duplicate"] * 2
    [grown] = outcomes.of_batch(send(table(("3", fields(seed=3)), ("2", two), ("1", one))))
    assert (grown.new, grown.known, Patient.objects.count()) == (3, 6, 3)


def test_a_continued_table_asks_about_a_patient_whom_no_test_identifies():
    one, two = fields(3, seed=1), fields(3, seed=2)
    send(table(("1", one[:2]), ("2", two[:2])))
    [outcome] = outcomes.of_batch(send(table(("1", one), ("2", two[2:]))))
    assert (outcome.new, outcome.held, Patient.objects.count()) == (1, 1, 2)


def test_one_shared_test_does_not_join_patients_whose_other_tests_differ():
    one, two = fields(2, seed=1), fields(2, seed=2)
    send(table(("1", one)))
    assert states(send(table(("1", [one[0], two[1]])))) == ["waiting"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_table_and_a_device_file_with_one_test_are_linked_by_a_person(order):
    [field] = fields()
    for data in [table((ANA.patient_id, [field])), dicom(field)][::order]:
        last = send(data)
    assert states(last) == ["waiting"]
    decisions.assign(decisions.held().get(), patient(), None)
    intake_work()
    assert len(exams()) == 1 and patient().birth_date == ANA.birth_date


def test_a_linked_table_keeps_feeding_the_patient():
    series = fields(4)
    send(dicom(series[0]))
    upload = send(table((ANA.patient_id, series[1:3]))).uploads.get()
    [pair] = decisions.pairings(upload, list(decisions.namesake_ids(upload)))
    assert pair.ages_agree
    merging.merge(pair.ours, pair.theirs, None)
    assert states(send(table((ANA.patient_id, series[1:])))) == ["imported"]
    assert len(exams()) == 4 and not decisions.namesake_ids(upload).exists()


@pytest.mark.parametrize("wrong", [{"patient_id": ANA.patient_id, "issuer": ""}, {"patient_id": "00465"}])
def test_a_wrong_id_never_becomes_the_patients_own(wrong):
    first, second = fields(2, who=BEN, seed=2)
    send(dicom(fields()[0]), dicom(first, BEN))
    send(dicom(second, BEN, **wrong))
    decisions.assign(decisions.held().get(), patient(BEN), None)
    intake_work()
    assert (len(exams(BEN)), patient(BEN).shown_id) == (2, BEN.patient_id)


@pytest.mark.parametrize("mend", ["move", "remove"])
def test_a_decision_that_was_corrected_is_not_applied_to_later_files(mend):
    first, second, third, fourth = fields(4)
    mistyped = replace(BEN, patient_id=ANA.patient_id)
    send(dicom(first), dicom(fields(seed=2, who=BEN)[0], BEN))
    send(wrong := dicom(second, mistyped))
    decisions.assign(decisions.held().get(), patient(), None)
    intake_work()
    [misfiled] = [exam for exam in exams() if exam.date == second.date]
    if mend == "move":
        corrections.move_exam(misfiled, patient(BEN), None)
    else:
        corrections.remove_exam(misfiled, None)

    assert states(send(dicom(third, mistyped))) == ["waiting"]
    assert states(send(wrong)) != ["waiting"]
    assert states(send(dicom(fourth, mistyped))) == ["waiting"]
    assert [exam.date for exam in exams()] == [first.date]

    decisions.assign(decisions.held().first(), patient(BEN), None)
    intake_work()
    assert states(send(dicom(fields(5)[-1], mistyped))) == ["imported"]
    assert len(exams()) == 1


def test_a_decision_cannot_give_a_record_a_birth_date_after_its_exams():
    first, *_, last = fields(4)
    send(dicom(first))
    send(dicom(last, birth_date=dt.date(2016, 1, 20)))
    with pytest.raises(Cannot, match="after one of"):
        decisions.assign(decisions.held().get(), patient(), None, correct_record=True)
    assert patient().birth_date == ANA.birth_date


@pytest.mark.parametrize(
    ("name", "state"), [("Ana Ruiz", "imported"), ('"RUIZ, A."', "imported"), ("Eva Diaz", "waiting")]
)
def test_a_tables_single_name_column_is_a_check(name, state):
    first, second = fields(2)
    send(dicom(first))
    header, row = table((ANA, [second])).decode().splitlines()
    assert states(send(f"{header},Patient name\n{row},{name}\n".encode())) == [state]


@pytest.mark.parametrize(
    ("ages", "doubted"), [((60, 61, 45, 63), [45]), ((60, 61, 75, 63), [75]), ((60, 60, 60, 60), [])]
)
def test_a_row_under_a_mistyped_id_is_flagged_by_its_age(ages, doubted):
    send(table(("1", [replace(field, age=age) for field, age in zip(fields(4), ages, strict=True)])))
    assert [e.stated_age for e in Exam.objects.all() if doubts.OTHER_AGE in e.flags] == doubted
