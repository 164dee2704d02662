"""Whose tests these are: a known patient, a new one, or a question for a person."""

import datetime as dt
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal

from clinic.intake import names
from clinic.readers.contents import Identity
from clinic.records.models import Exam, Identifier, Patient
from clinic.records.revisions import chunks

# By eye, date and kind: each test's fingerprint and stated age.
Tests = dict[tuple[str, dt.date, str], dict[str, float | None]]
DETAILS = ("family_name", "given_name", "birth_date", "sex")


@dataclass(eq=False)
class Record:
    """A patient as matching sees them. One that is about to be made has no row yet."""

    who: Identity
    ids: dict[tuple[str, str], int | None] = field(default_factory=dict)  # (issuer, id): the row's pk
    patient: Patient | None = None
    tests: Tests | None = None  # loaded only for tables


@dataclass(frozen=True)
class Match:
    verdict: Literal["known", "new", "held"]
    records: list[Record] = field(default_factory=list)  # the patient, or the candidates
    reason: str = ""


def identity_of(patient: Patient) -> Identity:
    return Identity(**{name: getattr(patient, name) for name in DETAILS})


def overlap(ours: Tests, theirs: Tests) -> tuple[bool, bool]:
    """Whether two sets of tests share one, and whether they tell different stories of one day."""
    shared = clash = False
    for day in ours.keys() & theirs.keys():
        a, b = ours[day], theirs[day]
        same = {m for m in a.keys() & b.keys() if None in (a[m], b[m]) or abs((a[m] or 0) - (b[m] or 0)) <= 1}
        shared |= bool(same)
        clash |= bool(a.keys() - same and b.keys() - same)
    return shared, clash


def _difference(who: Identity, record: Record) -> str:
    theirs = record.who
    differing = []
    if who.birth_date and theirs.birth_date and who.birth_date != theirs.birth_date:
        differing.append("birth date")
    if names.conflict(who, theirs):
        differing.append("name")
    if differing:
        return f"This id belongs to a patient with another {' and '.join(differing)}."
    if bool(who.birth_date) != bool(theirs.birth_date) and not names.agree(who, theirs):
        return "This id is known, but there is no birth date or name to check it by."
    return ""


class Register:
    """The patients that some identities might be. Load it under `filing_lock` to act on its answers."""

    def __init__(self, identities: Collection[Identity]) -> None:
        self.by_id: dict[str, list[Record]] = defaultdict(list)
        self.by_birth: dict[dt.date, list[Record]] = defaultdict(list)
        self.by_pk: dict[int, Record] = {}
        pks: set[int] = set()
        for values in chunks(sorted({who.patient_id for who in identities if who.patient_id})):
            pks.update(Identifier.objects.filter(value__in=values).values_list("patient", flat=True))
        for days in chunks(sorted({who.birth_date for who in identities if who.birth_date})):
            pks.update(
                Patient.objects.filter(birth_date__in=days, merged_into=None).values_list("pk", flat=True)
            )
        self.load(pks)
        birthless = {who.patient_id for who in identities if names.from_table(who.issuer)}
        self._load_tests(
            record
            for value in {who.patient_id for who in identities}
            for record in self.by_id[value]
            if value in birthless or any(names.from_table(issuer) for issuer, _ in record.ids)
        )

    def load(self, pks: Iterable[int]) -> None:
        for some in chunks(sorted(set(pks) - self.by_pk.keys())):
            ids: dict[int, dict] = defaultdict(dict)
            for patient_id, pk, *name in Identifier.objects.filter(patient__in=some).values_list(
                "patient", "pk", "issuer", "value"
            ):
                ids[patient_id][tuple(name)] = pk
            for patient in Patient.objects.filter(pk__in=some).order_by("pk"):
                self.by_pk[patient.pk] = self.add(Record(identity_of(patient), ids[patient.pk], patient))

    def _load_tests(self, records: Iterable[Record]) -> None:
        wanted = {record.patient.pk: record for record in records if record.patient}
        tests: dict[int, Tests] = {pk: defaultdict(dict) for pk in wanted}
        for some in chunks(sorted(wanted)):
            exams = Exam.objects.filter(eye__patient__in=some).order_by()
            for pk, side, date, kind, mark, age in exams.values_list(
                "eye__patient", "eye__side", "date", "kind", "fingerprint", "stated_age"
            ):
                tests[pk][side, date, kind][mark] = age
        for pk, record in wanted.items():
            record.tests = tests[pk]

    def add(self, record: Record) -> Record:
        """Index a record. Call it again after the record gains an id or a birth date."""
        lists = [self.by_id[value] for _, value in record.ids]
        for found in lists + ([self.by_birth[record.who.birth_date]] if record.who.birth_date else []):
            if record not in found:
                found.append(record)
        return record

    def owner(self, who: Identity) -> Record | None:
        return next((r for r in self.by_id[who.patient_id] if (who.issuer, who.patient_id) in r.ids), None)

    def lookalikes(self, who: Identity) -> list[Record]:
        """Those born on the same day, with much the same name or id."""
        bare = names.bare_id(who.patient_id)
        return [
            record
            for record in (self.by_birth[who.birth_date] if who.birth_date else ())
            if names.resemble(who, record.who) or any(names.bare_id(value) == bare for _, value in record.ids)
        ]

    def match(self, who: Identity, tests: Tests | None = None, *, same_visit: bool = False) -> Match:
        if not who.patient_id:
            return Match("held", self.lookalikes(who), "The file gives no patient id.")
        if names.from_table(who.issuer):
            return self._match_table_row(who, tests or {}, same_visit)
        same_id = self._same_id(who)
        if len(same_id) == 1 and not _difference(who, same_id[0]):
            return Match("known", same_id)
        if same_id:
            fitting = [record for record in same_id if not _difference(who, record)]
            if len(fitting) == 1 and who.birth_date:
                return Match("known", fitting)
            reason = "Several patients have this id." if len(same_id) > 1 else _difference(who, same_id[0])
            return Match("held", list(dict.fromkeys(same_id + self.lookalikes(who))), reason)
        if alike := list(dict.fromkeys(self.lookalikes(who) + self._namesakes(who, tests or {}))):
            return Match("held", alike, "This may be a second record of a patient who is already here.")
        return Match("new")

    def _same_id(self, who: Identity) -> list[Record]:
        """Many exports name no issuer, so a missing one may stand for any."""
        if (owner := self.owner(who)) and (who.issuer or not _difference(who, owner)):
            return [owner]
        return self.holders(who)

    def holders(self, who: Identity) -> list[Record]:
        """Those whose id this could be taken for."""
        if names.from_table(who.issuer) or (who.issuer and self.owner(who)):
            return list(filter(None, [self.owner(who)]))
        found = []
        for record in self.by_id[who.patient_id]:
            issuers = {i for i, value in record.ids if value == who.patient_id and not names.from_table(i)}
            if issuers and (not who.issuer or issuers == {""}):
                found.append(record)
        return found

    def _namesakes(self, who: Identity, tests: Tests) -> list[Record]:
        """The same id from another issuer means nothing, unless the name or a test is the same too."""
        return [
            record
            for record in self.by_id[who.patient_id]
            if not (who.birth_date and record.who.birth_date)
            and (names.agree(who, record.who) or overlap(tests, record.tests or {})[0])
        ]

    def _match_table_row(self, who: Identity, tests: Tests, same_visit: bool) -> Match:
        """An id in a table means something only there, or in a table with the same tests or visit."""
        owner = self.owner(who)
        sharing = []
        for record in self.by_id[who.patient_id]:
            if any(names.from_table(issuer) and value == who.patient_id for issuer, value in record.ids):
                shared, clash = overlap(tests, record.tests or {})
                if shared and not clash and not names.conflict(who, record.who):
                    sharing.append(record)
        if owner and owner in sharing:
            return Match("known", [owner])
        if owner and (same_visit or not owner.tests) and not names.conflict(who, owner.who):
            return Match("known", [owner])
        if len(sharing) == 1 and not owner:
            return Match("known", sharing)
        if alike := list(dict.fromkeys([*filter(None, [owner]), *self._namesakes(who, tests)])):
            reason = "The table has no birth dates, and its tests do not show that this is the same patient."
            return Match("held", alike, reason)
        return Match("new")
