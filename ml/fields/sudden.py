"""A fall too abrupt to wait for a trend: one bad visit barely moves the six methods."""

import datetime as dt
from dataclasses import dataclass
from statistics import median

DROP_DB = 5.0  # in MD; no retest series of stable glaucoma comes near it
LOOK_BACK = 3
RECENT_TESTS = 5  # once this many follow a fall, the trends decide
BRIDGED_TESTS = 2


@dataclass(frozen=True, kw_only=True)
class SuddenDrop:
    key: int | None  # of the first field that shows it
    date: dt.date
    since: dt.date  # the day of the field before it
    drop_db: float  # positive
    confirmed: bool  # later fields show it too
    why: str


def recent_tests(count: int, current: int) -> range:
    """The positions at which a fall is still news, among `count` tests with `current` since the baseline.

    A new baseline must not hide a fall, so its first test is held against the earlier ones for a while.
    """
    first_current = count - current
    first = first_current if current <= BRIDGED_TESTS or not first_current else first_current + 1
    return range(max(first, count - RECENT_TESTS), count)


def sudden_drop(
    label: str, keys: tuple[int | None, ...], dates: tuple[dt.date, ...], md: list[float]
) -> SuddenDrop | None:
    """The latest fall of 5 dB from one field to the next that the newest field has not made good by half.

    The fall must also hold against the median of the fields before, or one flattering test would cause it.
    """
    for visit in range(len(md) - 1, 0, -1):
        if md[visit - 1] - md[visit] < DROP_DB:
            continue
        before = min(md[visit - 1], median(md[max(0, visit - LOOK_BACK) : visit]))
        drop = before - md[visit]
        if drop >= DROP_DB and before - md[-1] >= drop / 2:
            confirmed = visit < len(md) - 1
            advice = "the newest field confirms it" if confirmed else "repeat the test and look for a cause"
            why = (
                f"{label} fell by {drop:.1f} dB between {dates[visit - 1]:%d %b %Y} "
                f"and {dates[visit]:%d %b %Y}: {advice}."
            )
            return SuddenDrop(
                key=keys[visit],
                date=dates[visit],
                since=dates[visit - 1],
                drop_db=drop,
                confirmed=confirmed,
                why=why,
            )
    return None
