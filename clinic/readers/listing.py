"""What the readers see, as plain values for `read_export`."""

import datetime as dt
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from clinic.readers import archives, detect, limits
from clinic.readers.contents import Contents, DateOrder, Identity, Loose, Refused
from clinic.readers.perimetry import LEVELS, as_seen
from ml.exams import Exam, Field, MaculaScan, Picture, Printed, RnflScan
from ml.fields.doubts import looks_like_other_eye

if TYPE_CHECKING:
    from clinic.readers.printouts.report import Report


def _plain(value: Any) -> Any:
    """Lists for arrays, None for NaN, and whole numbers without a decimal point."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, float):
        return None if not math.isfinite(value) else int(value) if value.is_integer() else round(value, 6)
    return value.isoformat() if hasattr(value, "isoformat") else value


def _attributes(source: object, *names: str) -> dict[str, Any]:
    return {name: getattr(source, name) for name in names}


def _levels(probabilities: np.ndarray | None) -> list[int | None] | None:
    if probabilities is None:
        return None
    return [LEVELS.index(p) if p in LEVELS else None for p in probabilities.tolist()]


def _field(field: Field) -> dict[str, Any]:
    device, xy = field.device or Printed(), as_seen(field)
    plots = {
        "x": xy[:, 0],
        "y": xy[:, 1],
        "db": field.db,
        "td": device.total_deviation_db,
        "pd": device.pattern_deviation_db,
        "td_level": _levels(device.total_deviation_p),
        "pd_level": _levels(device.pattern_deviation_p),
        "normal_db": device.normal_db,
    }
    columns = {name: _plain(values) for name, values in plots.items() if values is not None}
    return {
        **_attributes(field, "pattern", "strategy", "stimulus", "scale", "white_on_white", "duration_s"),
        **_attributes(field, "false_positives", "false_negatives", "fixation_losses"),
        **(_attributes(field, "maximum_asb", "background_asb") if field.scale == "octopus" else {}),
        "looks_like_other_eye": looks_like_other_eye(field),
        "device": _attributes(device, "md", "psd", "vfi", "ght", "md_p", "psd_p"),
        "points": [
            {name: values[at] for name, values in columns.items()} for at in np.lexsort((xy[:, 0], -xy[:, 1]))
        ],
    }


def _measurements(exam: Exam) -> dict[str, Any]:
    if isinstance(exam, Field):
        return _field(exam)
    if not isinstance(exam, RnflScan | MaculaScan):
        return {}
    names: tuple[str, ...] = ("gcipl_um", "grids_um")
    if isinstance(exam, RnflScan):
        names = (
            "circle_mm",
            "sectors_um",
            "quadrants_um",
            "clock_hours_um",
            "rim_width_um",
            "disc",
            "profile_um",
        )
    verdict = {"usable": False, "reason": exam.unusable} if exam.unusable else {"usable": True}
    names += tuple(name for name in ("colours", "profile_derived") if getattr(exam, name, None))
    return _attributes(exam, "device", "quality") | verdict | _attributes(exam, *names)


def _who(identity: Identity) -> dict[str, Any]:
    return _attributes(identity, "patient_id", "issuer", "family_name", "given_name", "birth_date", "sex")


def _loose(loose: Loose) -> dict[str, Any]:
    return (
        {"kind": loose.kind}
        | _who(loose.identity)
        | _attributes(loose, "eye", "date", "title", "shows", "advice")
    )


def _entry(who: Identity, exam: Exam) -> dict[str, Any]:
    return (
        {"kind": exam.kind}
        | _who(who)
        | _attributes(exam, "eye", "date", "time", "age", "instrument")
        | ({"from_picture": True} if exam.from_picture else {})
        | _measurements(exam)
    )


def _entries(exams: Iterable[tuple[Identity, Exam]]) -> list[dict[str, Any]]:
    """The maps cut from a report are named in the entry of the scan that they follow."""
    entries: list[dict[str, Any]] = []
    for who, exam in exams:
        if isinstance(exam, Picture) and exam.from_picture:
            entries[-1].setdefault("maps", []).append(exam.shows)
        else:
            entries.append(_entry(who, exam))
    return entries


def _unconfirmed(report: "Report") -> Iterator[dict[str, Any]]:
    """The best reading of each test, with what a person would be asked to look at."""
    from clinic.readers.printouts import checks

    for part in report.parts:
        texts = part.texts
        [entry] = _entries((report.identity, exam) for exam in checks.exams(part, texts, dt.date.min))
        stated = {name: texts[name] or None for name in ("eye", "date")}
        yield entry | stated | {"page": report.page, "needs_confirmation": True, "doubts": part.doubts}


def describe(contents: Contents) -> list[dict[str, Any]]:
    """An entry for each exam, ready for JSON. Points are as printed, in rows from the top left."""
    entries = _entries((reading.identity, reading.exam) for reading in contents.readings)
    entries += [entry for report in contents.unconfirmed for entry in _unconfirmed(report)]
    entries = entries or ([_loose(contents.loose)] if contents.loose else [])
    return [_plain(entry | {"format": contents.format}) for entry in entries]


class Described(NamedTuple):
    entries: list[dict[str, Any]]
    skipped: list[str]  # unusable rows and missing values, in files that were read
    refused: list[str]


def _members(path: Path) -> Iterator[archives.Member]:
    try:
        if archives.is_archive(path):
            for member in archives.expand(path):
                yield archives.Member(f"{path}/{member.name}", member.data, member.refused)
        else:
            limits.check_size(path.stat().st_size)
            yield archives.Member(str(path), path.read_bytes())
    except OSError as error:
        yield archives.Member(str(path), refused=f"{error.strerror}.")
    except Refused as why:
        yield archives.Member(str(path), refused=str(why))


def describe_files(paths: Iterable[Path], date_order: DateOrder | None = None) -> Described:
    found = Described([], [], [])
    for member in (member for path in paths for member in _members(path)):
        try:
            if member.refused:
                raise Refused(member.refused)
            contents = detect.read(member.data, date_order=date_order)
        except Refused as why:
            found.refused.append(f"{member.name}: {why}")
        else:
            found.entries.extend(describe(contents))
            found.skipped.extend(
                f"{member.name}: {problem}" for problem in (*contents.problems, *contents.warnings)
            )
    return found
