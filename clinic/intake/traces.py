"""Recognising one person in what files say: in a stated identity, a line of text or a file's name."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

from django.db.models import Q

from clinic.intake import names
from clinic.intake.matching import identity_of
from clinic.intake.models import Subject
from clinic.readers.contents import Identity
from clinic.records import details, ownership
from clinic.records.models import Correction, Patient
from clinic.records.patients import fold

ERASED = "erased"
TELLING_ID = 5  # characters; a shorter id is too like any other number
_WORD = re.compile(r"[^\W\d_]+")
_ALONE = r"(?<![^\W_])(?:{})(?![^\W_])"


def _same_id(one: Identity, other: Identity) -> bool:
    unnamed = not (one.issuer and other.issuer) and not names.from_table(one.issuer + other.issuer)
    return (
        bool(one.patient_id)
        and one.patient_id == other.patient_id
        and (one.issuer == other.issuer or unnamed)
    )


def _plainly(who: Identity, own: Identity) -> bool:
    same_id, same_birth = _same_id(who, own), who.birth_date is not None and who.birth_date == own.birth_date
    if names.agree(who, own):
        return same_id or same_birth
    return same_id and not names.conflict(who, own) and (same_birth or not who.birth_date)


def _birth_pattern(who: Identity) -> str:
    if not (born := who.birth_date):
        return "(?!)"
    day, month, gap = f"0?{born.day}", f"(?:0?{born.month}|{born:%b}[a-z]*)", r"[-./_ ,]{0,2}"
    orders = (born.year, month, day), (day, month, born.year), (month, day, born.year)
    return r"(?<!\d)(?:{})(?!\d)".format("|".join(gap.join(map(str, order)) for order in orders))


@dataclass(frozen=True)
class Traces:
    """The ways in which one person is, or was, described."""

    identities: tuple[Identity, ...]
    records: tuple[Patient, ...] = ()

    @classmethod
    def of(cls, patient: Patient) -> "Traces":
        records = ownership.family(patient)
        ids = list(patient.identifiers.values_list("issuer", "value"))
        described = [identity_of(record) for record in records]
        for correction in ownership.standing(Correction.Kind.DETAILS).filter(patient__in=records):
            before, _ = details.before_and_after(correction)
            described.append(Identity(**{name: getattr(before, name) for name in details.FIELDS}))
            ids += before.ids
        identities = {
            replace(who, issuer=issuer, patient_id=value)
            for who in described
            for issuer, value in ids or [("", "")]
        }
        return cls(tuple(identities), tuple(records))

    def fits(self, who: Identity) -> bool:
        """Whether a stated identity is plainly this person's."""
        return any(_plainly(who, own) for own in self.identities)

    def subjects(self) -> list[Subject]:
        """Where files describe this person, but for those that fit the other patient whom they went to."""
        ids = [who.patient_id for who in self.identities if who.patient_id]
        births = [who.birth_date for who in self.identities if who.birth_date]
        near = Subject.objects.filter(Q(stated_id__in=ids) | Q(birth_date__in=births)).select_related(
            "patient", "upload"
        )
        return [
            subject
            for subject in near
            if self.fits(subject.identity)
            and (
                subject.patient in (None, *self.records)
                or not Traces.of(subject.owner.survivor).fits(subject.identity)
            )
        ]

    @cached_property
    def _patterns(self) -> list[tuple[Identity, re.Pattern[str], re.Pattern[str]]]:
        return [
            (
                who,
                re.compile(_ALONE.format(re.escape(who.patient_id)) if who.patient_id else "(?!)", re.I),
                re.compile(_birth_pattern(who), re.I),
            )
            for who in self.identities
        ]

    def mentioned_in(self, text: str, *, loosely: bool = False) -> bool:
        """Whether the text has two of id, name and birth date; or `loosely`, a whole name or a long id."""
        folded = None
        for who, the_id, birth in self._patterns:
            has_id, has_birth = bool(the_id.search(text)), bool(birth.search(text))
            if not (has_id or has_birth or loosely):
                continue
            folded = fold(re.sub(r"[\W_]", " ", text)) if folded is None else folded
            parts = [fold(part).split()[0] for part in (who.family_name, who.given_name) if fold(part)]
            has_name = bool(parts) and all(part in folded for part in parts)
            telling = (has_name and len(parts) == 2) or (has_id and len(who.patient_id) >= TELLING_ID)
            if has_id + has_birth + has_name >= 2 or (loosely and telling):
                return True
        return False

    def scrubbed(self, text: str) -> str:
        """The text with each of their names, ids and birth dates replaced."""
        for _, the_id, birth in self._patterns:
            text = the_id.sub(ERASED, birth.sub(ERASED, text))
        own = {word for who in self.identities for word in names.words(who) if len(word) > 1}

        def is_theirs(word: str) -> bool:
            return word in own or any(name in word for name in own if len(name) > 3)  # as in "RuizAna"

        return _WORD.sub(lambda found: ERASED if is_theirs(fold(found[0])) else found[0], text)
