"""The demo's simulated patients: what truly happens to each eye. Their verdicts are left to the workers."""

import datetime as dt
from dataclasses import dataclass, replace

import numpy as np

from clinic.demo import mishaps
from clinic.demo.mishaps import Mishap
from clinic.readers.contents import Identity
from ml.exams import Exam, Field, RnflScan, Side, years_between
from ml.simulation.fields import COURSES, Course, simulate_fields
from ml.simulation.rnfl import Loss, simulate_scans, wedge


@dataclass(frozen=True)
class Story:
    """A key of `COURSES` for each eye, or None for an eye that is not tested."""

    right: str | None
    left: str | None
    visits: int = 9
    example: str = ""  # its name on the start page
    scans: bool = False
    pictures: bool = False
    central: bool = False  # 10-2 fields as well
    operation: str = ""  # halfway, on the right eye, and it works
    mishap: Mishap = mishaps.NONE
    to_come: int = 0  # the last visits are left for a sample file to bring
    days_ago: int | None = None  # the last visit


STORIES = [
    Story("fast", "stable", 11, "fast", scans=True, days_ago=0),
    Story("stable", "fast", 10, "rnfl", scans=True, days_ago=0),
    Story("slow", "healthy", 12, "pictures", scans=True, pictures=True, days_ago=1),
    Story("fast", "slow", 14, "operation", scans=True, operation="Trabeculectomy"),
    Story("cataract", "cataract", 10, "cataract", scans=True),
    Story("sudden_drop", "stable", 7, "sudden_drop", days_ago=0),
    Story("hemianopic", "hemianopic", 6, "hemianopic", days_ago=2),
    Story(None, "advanced", 10, "one_eyed", central=True),
    Story("noisy", "noisy", 9, "noisy"),
    Story("healthy", "healthy", 12, "healthy", scans=True, pictures=True, days_ago=45),
    Story("stable", "slow", 2, "too_few", days_ago=0),
    Story("fast", "healthy", 10, "awaited", to_come=8, days_ago=0),
    Story("stable", "stable", 10, "today", scans=True, to_come=1, days_ago=0),
    *[Story("healthy", "healthy", visits) for visits in (6, 7, 8, 9, 10, 11, 12)],
    *[Story("stable", "healthy", visits, scans=visits % 2 == 0) for visits in range(6, 14)],
    *[Story("stable", "stable", visits) for visits in range(7, 14)],
    *[Story("healthy", "stable", visits, days_ago=500) for visits in (7, 9, 11)],
    *[Story("stable", "slow", visits, scans=visits % 2 == 0) for visits in range(7, 13)],
    *[Story("slow", "fast", visits) for visits in (6, 9)],
    *[Story("noisy", "stable", visits) for visits in (6, 8, 11)],
    *[Story("cataract", "stable", visits) for visits in (7, 10)],
    *[Story("slow", None, visits) for visits in (8, 12)],
    *[Story("advanced", "slow", visits, central=visits == 8) for visits in (8, 11)],
    *[Story("stable", "healthy", visits) for visits in (1, 2, 3, 3, 4)],
    Story("healthy", "healthy", 9, "high_pressure", days_ago=0, mishap=mishaps.HIGH_PRESSURE),
    Story("healthy", "healthy", 6, "lost_acuity", days_ago=1, mishap=mishaps.LOST_ACUITY),
    Story("healthy", "healthy", 8, "bitemporal", days_ago=3, mishap=mishaps.BITEMPORAL),
    Story("healthy", "healthy", 10, "new_scotoma", days_ago=4, mishap=mishaps.NEW_SCOTOMA),
    Story("healthy", "healthy", 9, "other_eye", days_ago=2, mishap=mishaps.OTHER_EYE),
    Story("healthy", "healthy", 9, "oct_drop", scans=True, days_ago=1, mishap=mishaps.OCT_DROP),
    Story("healthy", "healthy", 12, "unread_report", days_ago=5, mishap=mishaps.UNREAD_REPORT),
    Story("healthy", "healthy", 10, "macular_loss", days_ago=6, mishap=mishaps.MACULAR_LOSS),
    *[
        Story("fast", "stable", 12, operation=name)
        for name in ("Trabeculectomy", "Baerveldt tube", "PreserFlo")
    ],
    Story("stable", "stable", 10, "haemorrhage", days_ago=2, mishap=mishaps.HAEMORRHAGE),
    Story("healthy", "healthy", 12, "hypertensive", days_ago=9, mishap=mishaps.CUPS_MEASURED),
]
FAMILY_NAMES = (
    "Abara", "Bergström", "Castillo", "Dubois", "Eriksen", "Farouk", "García", "Haddad", "Ivanov", "Jensen",
    "Kowal", "Lindqvist", "Müller", "Nakamura", "O'Brien", "Pereira", "Quiroga", "Rossi", "Singh", "Tanaka",
    "Usman", "Varga", "Walsh", "Xu", "Yilmaz", "Zamora", "Núñez", "Okafor", "Chen",
)  # fmt: skip
GIVEN_NAMES = {
    "F": ("Amara", "Beatriz", "Clara", "Dagny", "Elena", "Fatima", "Grace", "Hana", "Inés", "Joan", "Keiko"),
    "M": ("Anton", "Bashir", "Carlos", "David", "Emeka", "Felix", "Gustav", "Hiro", "Ivan", "José"),
}
SIDES: tuple[Side, Side] = ("OD", "OS")


@dataclass(frozen=True)
class Player:
    """A story given a name and dates."""

    number: int
    story: Story
    identity: Identity
    dates: list[dt.date]

    @property
    def age(self) -> float:
        assert self.identity.birth_date
        return years_between(self.identity.birth_date, self.dates[0])

    @property
    def operated_on(self) -> dt.date | None:
        return self.dates[len(self.dates) // 2] - dt.timedelta(60) if self.story.operation else None

    @property
    def sides(self) -> list[Side]:
        return [side for side, name in zip(SIDES, (self.story.right, self.story.left), strict=True) if name]

    def course_name(self, side: Side) -> str:
        return (self.story.right if side == "OD" else self.story.left) or "healthy"

    def seed(self, side: Side) -> int:
        return 2 * self.number + SIDES.index(side)

    def mishap(self, side: Side) -> Mishap:
        return self.story.mishap if side in self.story.mishap.sides else mishaps.NONE

    def course(self, side: Side) -> Course:
        sector = "ts" if self.seed(side) % 5 in (1, 4) else "ti"
        slows_on = self.operated_on if side == "OD" else None
        return replace(COURSES[self.course_name(side)], sector=sector, slows_on=slows_on)

    def fields(self, side: Side, pattern: str = "24-2") -> tuple[Field, ...]:
        changed = len(self.dates) - 3 if self.number % 7 == 3 else len(self.dates)
        strategies = [
            "SITA Standard" if visit < changed else "SITA Faster" for visit in range(len(self.dates))
        ]
        return simulate_fields(
            self.course(side),
            eye=side,
            dates=self.dates,
            age=self.age,
            seed=self.seed(side),
            pattern=pattern,
            strategy=strategies,
        )

    def scans(self, side: Side) -> list[RnflScan]:
        course = self.course(side)
        losses = [wedge(course.sector, 2.2 * course.rate_db), Loss(0.25 * course.rate_db)]
        if course.slows_on:
            since = years_between(self.dates[0], course.slows_on)
            losses.append(wedge(course.sector, -2.0 * course.rate_db, since))
        return simulate_scans(
            self.dates,
            seed=self.seed(side),
            eye=side,
            age=self.age,
            losses=losses if course.rate_db else [],
            damage=min(course.depth_db / 60, 1),
            notches=(course.sector,) if course.depth_db > 8 else (),
            pixels=bool(self.story.example),
        )

    def tests(self, side: Side) -> list[Exam]:
        """Every field and scan, those still to come included."""
        mishap, fields = self.mishap(side), self.fields(side)
        tests: list[Exam] = [*fields[:-1], mishap.field(fields[-1])]
        if self.story.central:
            tests += self.fields(side, "10-2")
        if self.story.scans:
            *earlier, newest = self.scans(side)
            tests += [*earlier, mishap.scan(newest)]
        if mishap.gcipl_loss_um:
            tests += mishaps.macula_scans(side, self.dates, mishap.gcipl_loss_um, self.seed(side))
        return tests

    def has_come(self, date: dt.date) -> bool:
        return date <= self.dates[-1 - self.story.to_come]


def patient_id(number: int) -> str:
    return f"SIM{number + 1:04}"


def cast(today: dt.date) -> list[Player]:
    """The same people, with the same measurements, whatever the day."""
    players = []
    for number, story in enumerate(STORIES):
        random = np.random.default_rng(number)
        sex = "FM"[number % 2]
        identity = Identity(
            patient_id=patient_id(number),
            family_name=FAMILY_NAMES[number * 7 % len(FAMILY_NAMES)],
            given_name=GIVEN_NAMES[sex][number // 2 % len(GIVEN_NAMES[sex])],
            birth_date=today - dt.timedelta(int(random.uniform(54, 80) * 365)),
            sex=sex,
        )
        last = int(random.integers(3, 170)) if story.days_ago is None else story.days_ago
        days_ago = np.cumsum([last, *random.integers(150, 230, story.visits - 1)])[::-1]
        players.append(Player(number, story, identity, [today - dt.timedelta(int(d)) for d in days_ago]))
    return players
