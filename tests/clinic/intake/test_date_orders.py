import pytest
from django.urls import reverse

from clinic.intake import decisions
from clinic.records.models import Exam, Measurement, Patient
from tests.clinic.intake.exports import intake_work, send
from tests.clinic.readers.made import csv

pytestmark = pytest.mark.django_db
AMBIGUOUS = ["03/04/2019", "05/06/2020"]
RIGHT = ["2019-04-03", "2020-06-05"]


def table(dates, born=None):
    header = ["patient", "eye", "date", "birth_date" if born else "age", "pressure"]
    rows = [["7", "OD", day, born or str(60 + n), "18", *[str(30 - n)] * 54] for n, day in enumerate(dates)]
    return csv([[*header, *(f"s{n}" for n in range(1, 55))], *rows])


def on_record(model=Exam):
    assert Patient.objects.count() == 1
    return [str(day) for day in model.objects.order_by("date").values_list("date", flat=True)]


def test_the_files_page_shows_the_order_and_changes_it(signed_in):
    client, upload = signed_in("technician"), send(table(AMBIGUOUS), date_order="mdy").uploads.get()
    assert "its date order. Month first" in " ".join(
        client.get(reverse("intake:file", args=[upload.pk])).text.split()
    )
    for _ in "a double click", "swaps them once":
        client.post(reverse("intake:change_file", args=[upload.pk]), {"action": "swap_dates", "order": "mdy"})
        intake_work()
        assert on_record() == on_record(Measurement) == RIGHT


def test_an_order_that_the_file_shows_is_not_offered_for_change():
    assert not send(table(["25/04/2019"]), date_order="mdy").uploads.get().order_assumed


@pytest.mark.parametrize("born", [None, "1959-02-20"])
def test_the_same_file_with_the_other_order_corrects_the_first(born):
    send(table(AMBIGUOUS, born), date_order="mdy")
    send(table(AMBIGUOUS, born), date_order="dmy")
    assert on_record() == on_record(Measurement) == RIGHT


@pytest.mark.parametrize("born", [None, "1959-02-20"])
@pytest.mark.parametrize(("third", "order"), [("25/07/2021", None), ("07/07/2021", "dmy")])
def test_a_grown_table_corrects_the_first_and_doubles_nothing(born, third, order):
    send(table(AMBIGUOUS, born), date_order="mdy")
    send(table([*AMBIGUOUS, third], born), date_order=order)
    assert on_record() == [*RIGHT, f"2021-07-{third[:2]}"]


def test_a_wrong_answer_gives_way_to_dates_that_were_certain():
    send(table(RIGHT))
    send(table([*AMBIGUOUS, "08/07/2021"]), date_order="mdy")
    assert on_record() == [*RIGHT, "2021-07-08"]


def test_a_folders_setting_does_not_undo_a_persons_answer():
    send(table(AMBIGUOUS), date_order="dmy")
    send(table(AMBIGUOUS), date_order="mdy", way="folder")
    assert on_record() == RIGHT


def test_a_birth_date_that_turns_round_too_is_put_to_a_person_once():
    send(table(AMBIGUOUS, "01/02/1959"), date_order="mdy")
    send(table(AMBIGUOUS, "01/02/1959"), date_order="dmy")
    [question] = decisions.held()
    assert (on_record(), str(Patient.objects.get().birth_date)) == (RIGHT, "1959-01-02")
    decisions.assign(question, Patient.objects.get(), None, correct_record=True)
    intake_work()
    assert (on_record(), str(Patient.objects.get().birth_date)) == (RIGHT, "1959-02-01")
    assert not decisions.held()
