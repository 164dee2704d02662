import datetime as dt
from importlib import import_module

from django.apps import apps
from django.urls import reverse

from clinic.records import merging
from clinic.records.models import Patient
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
    text = signed_in("technician").post(reverse("review:search"), {"q": "<b>ng"}, follow=True).text
    assert reverse("intake:record", args=[patient.key]) in text
    assert "rogressing" not in text
    assert "<b>Ng" not in text
    assert "<b>ng" not in text
    assert "Progressing" in doctor.post(reverse("review:search"), {"q": "ng"}, follow=True).text


NAMES = {
    "Sørensen": "sorensen soerensen SØRENSEN",
    "Wałęsa": "walesa",
    "Đào": "dao",
    "Mueller": "Müller",
    "Þórðarson": "thordarson",
    "Yıldız": "YILDIZ",
    "Cœur": "coeur",
    "Kaʻiulani": "ka'iulani",
    "王": "王",
}


def test_names_are_found_in_plain_letters_also_once_an_older_store_is_upgraded(patient_with):
    made = {name: patient_with(family_name=name) for name in NAMES}
    for _ in ("as made", "upgraded"):
        for name, typed in NAMES.items():
            assert [find(text) for text in typed.split()] == [[made[name].pk] for _ in typed.split()], name
        Patient.objects.exclude(family_name="Mueller").update(family_folded="as 0.1.0 left it")
        import_module("clinic.records.migrations.0010_names_in_plain_letters").fold_again(apps, None)


def test_ids_and_birth_dates_are_found_with_or_without_their_punctuation(patient_with):
    wanted = patient_with(family_name="Abel", patient_id="GL-04054", birth_date=dt.date(1964, 6, 21))
    for text in (
        "GL04054",
        "gl 04054",
        "gl0405",
        "abel GL04054",
        "21061964",
        "06211964",
        "210664",
        "abel 21061964",
    ):
        assert find(text) == [wanted.pk], text
    plain, dated = patient_with(patient_id="AB123456"), patient_with(patient_id="X 2106 1964")
    assert find("ab-123/456") == [plain.pk] and find("21061964") == [wanted.pk, dated.pk]


def test_results_can_be_opened_again_but_only_by_who_searched(patient_with, doctor, signed_in):
    gone, kept = patient_with(family_name="Sørensen"), patient_with(family_name="Other")
    url = doctor.post(reverse("review:search"), {"q": "sørensen"}).url
    assert "“sørensen”" in doctor.get(url).text and "rensen" not in url + str(dict(doctor.session))
    doctor.post(reverse("review:search"), {"q": "nobody"}, follow=True)
    assert [line.patient for line in doctor.get(url).context["lines"]] == [gone]
    merging.merge(gone, kept, None)
    assert [line.patient for line in doctor.get(url).context["lines"]] == [kept]
    assert "Type a name" in signed_in("technician").get(url).text
