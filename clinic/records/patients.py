"""Making and correcting patients."""

import unicodedata

from django.db import transaction

from clinic.accounts import audit
from clinic.accounts.models import User
from clinic.readers.contents import Identity
from clinic.records import revisions
from clinic.records.models import Eye, Identifier, Patient

# Latin letters that Unicode does not take apart into a plain letter and an accent.
_PLAIN = str.maketrans(
    dict(zip("øłđðħŧıŋĸəǝɛɔɓɗƙƴƒʉɨǥ", "olddhtinkeeeobdkyfuig", strict=True))
    | {"æ": "ae", "œ": "oe", "þ": "th"}
    | dict.fromkeys("ʻʼʽʾʿʹ", "")  # apostrophes that count as letters
)


def fold(text: str) -> str:
    """Text in plain letters, without case or punctuation. Other scripts stay as they are, less accents."""
    letters = unicodedata.normalize("NFKD", text.casefold()).translate(_PLAIN)
    return " ".join("".join(c for c in letters.replace("-", " ") if c.isalnum() or c.isspace()).split())


def _fold_names(patient: Patient) -> Patient:
    patient.family_folded = fold(patient.family_name)[:200]
    patient.given_folded = fold(patient.given_name)[:200]
    return patient


@transaction.atomic
def create(identities: list[Identity], *, simulated: bool = False) -> list[Patient]:
    """New patients, each with both eyes. The caller has checked that their ids are free."""
    patients = Patient.objects.bulk_create(
        _fold_names(
            Patient(
                family_name=who.family_name,
                given_name=who.given_name,
                birth_date=who.birth_date,
                sex=who.sex,
                simulated=simulated,
            )
        )
        for who in identities
    )
    Identifier.objects.bulk_create(
        Identifier(patient=patient, issuer=who.issuer, value=who.patient_id)
        for patient, who in zip(patients, identities, strict=True)
        if who.patient_id
    )
    Eye.objects.bulk_create(Eye(patient=patient, side=side) for patient in patients for side in ("OD", "OS"))
    return patients


@transaction.atomic
def save(patient: Patient, actor: User | None, fields: list[str]) -> None:
    """Store edits to these fields. The birth date decides the norms, so the eyes are analysed again."""
    _fold_names(patient).save(update_fields=[*fields, "family_folded", "given_folded"])
    audit.record(actor, "changed", "patient", [patient.key], fields=fields)
    revisions.changed(patient.eyes.values_list("pk", flat=True))
