"""Finding patients by any mix of names, id and birth date."""

import datetime as dt
import re
from contextlib import suppress

from django.db.models import Case, F, Q, Value, When
from django.db.models.functions import Replace

from clinic.readers import dates
from clinic.readers.cells import BadValue
from clinic.records.models import Identifier, Patient
from clinic.records.patients import fold

LIMIT = 25
MAX_WORDS = 6
ID_PUNCTUATION = "- /._"
_SPELLED_OUT = str.maketrans({"ä": "ae", "ö": "oe", "ø": "oe", "ü": "ue", "å": "aa", "đ": "dj"})
_DIGRAPH = re.compile(r"(?:(?<=[aou])e|(?<=a)a|(?<=d)j)(?=\w\w\w)")  # a short name would match too many
_DATE_IN_WORDS = re.compile(r"\b(?:\d\d?\w{0,2} [^\W\d]{3,}|[^\W\d]{3,} \d\d?\w{0,2},?) \d{4}\b")


def _written_out(text: str) -> list[str]:
    """The ways to read it as a date with a whole year: 21061964, 210664, 21/6/64."""
    forms = [text] if not text.isdigit() or len(text) == 8 else []
    if digits := re.fullmatch(r"(\d\d)(\d\d)(\d\d|\d{4})", text):
        forms.append(text := "/".join(digits.groups()))
    if short := re.fullmatch(r"(\d\d?([-/. ])\d\d?\2)(\d\d)", text):
        return [f"{short[1]}{century}{short[3]}" for century in (19, 20)]
    return forms


def _born(text: str) -> Q:
    """Either order of day and month, and either century: the results show the date in full."""
    days: set[dt.date] = set()
    for written in _written_out(text):
        for order in ("dmy", "mdy"):
            with suppress(BadValue):
                days.add(dates.parse(written, order, "birth"))
    return Q(birth_date__in=days) if days else Q()


def _bare(text: str) -> str:
    return "".join(c for c in text if c not in ID_PUNCTUATION)


def _holders(**lookup: object) -> Q:
    """The patients with such an id. `bare` is the id without its punctuation."""
    bare: F | Replace = F("value")
    for mark in ID_PUNCTUATION:
        bare = Replace(bare, Value(mark))
    return Q(pk__in=Identifier.objects.alias(bare=bare).filter(**lookup).order_by().values("patient"))


def _named(word: str) -> Q:
    """Also in the other spelling: Mueller and Soerensen find Müller and Sørensen, and the reverse."""
    plain = fold(word)
    found = Q()
    for spelling in {plain, fold(word.casefold().translate(_SPELLED_OUT)), _DIGRAPH.sub("", plain)}:
        named = Q()
        for part in spelling.split():
            named &= Q(family_folded__contains=part) | Q(given_folded__contains=part)
        found |= named
    return found


def _matches(word: str) -> Q:
    if not any(map(str.isdigit, word)):
        return _holders(value__in={word, word.upper(), word.lower(), word.title()}) | _named(word)
    found = _born(word) | _named(word)
    found |= _holders(bare__icontains=_bare(word)) if len(_bare(word)) > 2 else _holders(value=word)
    return found | Q(birth_date__year=int(word)) if re.fullmatch(r"(19|20)\d\d", word) else found


def find(text: str) -> list[int]:
    """Ids of up to `LIMIT` + 1 patients: an exact id first, then names that begin so, by name."""
    text = " ".join("".join(c if c.isprintable() else " " for c in text[:200]).split())
    if not text:
        return []
    rest, every = text, Q() if text.isdigit() else _born(text)  # bare digits may be part of an id too
    if not every:
        if (match := _DATE_IN_WORDS.search(text)) and (every := _born(match[0])):
            rest = text.replace(match[0], " ")
        for word in rest.replace(",", " ").split()[:MAX_WORDS]:
            every &= _matches(word)
    numbered = any(map(str.isdigit, text))
    whole_id = (
        _holders(bare__iexact=_bare(text))
        if numbered
        else _holders(value__in={text, text.upper(), _bare(text)})
    )
    exact = list(Patient.objects.filter(whole_id).values_list("pk", flat=True)[:LIMIT])
    first = fold(rest).partition(" ")[0]
    closeness = Case(
        When(pk__in=exact, then=0),
        When(Q(family_folded=first) | Q(given_folded=first), then=1),
        When(family_folded__startswith=first, then=2),
        default=3,
    )
    patients = Patient.objects.filter(every | Q(pk__in=exact), merged_into=None)
    ordered = patients.order_by(closeness, "family_folded", "given_folded", "pk")
    return list(ordered.values_list("pk", flat=True)[: LIMIT + 1])
