import datetime as dt

from django.urls import reverse

from clinic.records.search import find


def test_search_forgives_how_people_type(patient_with):
    born = dt.date(1951, 3, 4)
    wanted = patient_with(
        family_name="García-O'Neill", given_name="José", patient_id="AB-00731", birth_date=born
    )
    other = patient_with(
        family_name="Smith", given_name="Ann", patient_id="7", birth_date=dt.date(1960, 1, 2)
    )
    for text in (
        "garcia", "GARCÍA", "jose garcia", "Garcia, Jose", "oneill", "o’neill", " ab-00731 ", "731",
        "1951-03-04", "4/3/1951", "03/04/1951", "4.3.51", "4 March 1951", "garcia 4 Mar 1951",
        "jose 1951", "19510304",
    ):  # fmt: skip
        assert find(text) == [wanted.pk], text
    assert find("7") == [other.pk]
    for text in ("", "  ", "%", "_", "\x00", "garcia ann", "smith 1951-03-04", "31/31/1951", "9" * 500, ","):
        assert find(text) == [], text


def test_an_exact_id_comes_first(patient_with):
    longer, exact = (
        patient_with(patient_id="91234", family_name="A"),
        patient_with(patient_id="1234", family_name="Z"),
    )
    assert find("1234") == [exact.pk, longer.pk]


def test_a_technician_finds_the_record_and_no_result(patient_with, fields, work, signed_in, doctor):
    patient = patient_with(fields("fast"), family_name="<b>Ng</b>")
    work("today")
    text = signed_in("technician").post(reverse("review:search"), {"q": "<b>ng"}).text
    assert reverse("intake:record", args=[patient.key]) in text
    assert "rogressing" not in text
    assert "<b>Ng" not in text
    assert "<b>ng" not in text
    assert "Progressing" in doctor.post(reverse("review:search"), {"q": "ng"}).text
