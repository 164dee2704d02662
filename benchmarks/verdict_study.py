"""The verdict beside the six methods, visit by visit, under each kind of noise. Prints Markdown."""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import verdict_cohorts as cohorts
from benchmarks.harness import SHARED
from benchmarks.verdict_cohorts import NOISES
from clinic.analysis.cohort_table import TableEye
from ml.fields.method import MIN_FIELDS, TITLES
from ml.training.recipes.real_eyes import RealEye, read_eyes
from ml.verdict.analysis import analyse_eye
from ml.verdict.results import READING_LABELS, Verdict

FIRST_LOOK = 3
EARLY_VISITS = range(5, 11)
METHODS = {**TITLES, "vote": "Vote"}


@dataclass(frozen=True)
class Looks:
    """One eye at each visit."""

    verdicts: list[Verdict]
    flagged: set[str]  # by these methods, at any visit
    p: dict[str, list[float]]  # one-sided, by "verdict", "md" and "poplr"; from the fifth field

    @property
    def states(self) -> list[str]:
        return [verdict.state for verdict in self.verdicts]

    def state_at(self, visit: int) -> str:
        return self.verdicts[visit - FIRST_LOOK].state


def look(eye: TableEye, last_only: bool = False) -> Looks:
    looks = Looks([], set(), {"verdict": [], "md": [], "poplr": []})
    for visit in eye.visits[-1:] if last_only else eye.visits[FIRST_LOOK - 1 :]:
        analysis = analyse_eye(eye.record(visit))
        looks.verdicts.append(analysis.verdict)
        if (series := analysis.fields.main) and (trend := series.md_trend) and series.poplr_p:
            looks.flagged.update(method.name for method in series.methods if method.worsening)
            looks.flagged.update(["vote"] * (series.vote == "progressing"))
            looks.p["verdict"].append(analysis.verdict.change_p or 1)
            looks.p["md"].append(trend.p / 2 if trend.slope < 0 else 1 - trend.p / 2)
            looks.p["poplr"].append(series.poplr_p)
    return looks


def share(flags: Sequence[object] | np.ndarray) -> str:
    return f"{100 * np.mean(np.array(flags, bool)):.1f}"


class Study:
    def __init__(self) -> None:
        self.tables: dict[str, list[tuple[str, dict[str, object]]]] = defaultdict(list)

    def add_stable(self, name: str, cohort: list[TableEye]) -> list[Looks]:
        eyes = [look(eye) for eye in cohort]
        cells = {
            "Eyes": len(eyes),
            "Verdict": share(["progressing" in eye.states for eye in eyes]),
            **{title: share([key in eye.flagged for eye in eyes]) for key, title in METHODS.items()},
            "Visits that read suspect": share([state == "suspect" for eye in eyes for state in eye.states]),
            "No change at the end": share([eye.states[-1] == "no_change" for eye in eyes]),
        }
        self.tables["Stable eyes ever called, %"].append((name, cells))
        return eyes

    def add_worsening(self, name: str, cohort: list[TableEye], stable: list[Looks]) -> None:
        eyes = [look(eye) for eye in cohort]
        called = np.array([[eye.state_at(visit) == "progressing" for visit in EARLY_VISITS] for eye in eyes])
        cells: dict[str, object] = {"Eyes": len(eyes)}
        cells |= {f"Visit {visit}": share(flags) for visit, flags in zip(EARLY_VISITS, called.T, strict=True)}
        cells["Mean"] = share(called)
        for key, title in (("verdict", "`change_p`"), ("md", "MD trend"), ("poplr", "PoPLR")):
            # One level for every look, such that 5% of the stable eyes ever pass it.
            level = np.sort([min(eye.p[key]) for eye in stable])[int(0.05 * len(stable))]
            cells[f"Mean by {title}"] = share([np.minimum.accumulate(eye.p[key]) < level for eye in eyes])
        self.tables["Worsening eyes called, %"].append((name, cells))

    def add_sector(self, name: str, cohort: list[TableEye]) -> None:
        states = [look(eye, last_only=True).states[-1] for eye in cohort]
        cells = {
            "Eyes": len(states),
            "No change": share([state == "no_change" for state in states]),
            "Progressing": share([state == "progressing" for state in states]),
        }
        self.tables["One sector loses 1.5 dB a year: tenth visit, %"].append((name, cells))

    def add_last_visit(self, name: str, cohort: list[TableEye]) -> None:
        eyes = [look(eye, last_only=True) for eye in cohort]
        cells: dict[str, object] = {"Eyes": len(eyes)}
        for reading, label in READING_LABELS.items():
            cells[label] = share([eye.verdicts[-1].reading == reading for eye in eyes])
        cells["`change_p` < 0.05"] = share([(eye.verdicts[-1].change_p or 1) < 0.05 for eye in eyes])
        self.tables["Real series of 5 or 6 fields: last visit, %"].append((name, cells))

    def lines(self) -> Iterator[str]:
        for title, rows in self.tables.items():
            header = [title, *rows[0][1]]
            body = [[name, *map(str, cells.values())] for name, cells in rows]
            yield from (f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))
            yield ""


def _uwhvf(folder: Path) -> list[RealEye]:
    return [eye for eye in read_eyes(folder / "uwhvf.csv") if len(eye.years) >= MIN_FIELDS]


def _retest(folder: Path, count: int) -> list[RealEye]:
    eyes = read_eyes(folder / "retest.csv")
    return eyes * -(-count // len(eyes))


def _held_out(folder: Path) -> list[RealEye]:
    return [eye for eye in _uwhvf(folder) if eye.held_out]


def lei(study: Study, folder: Path, count: int) -> None:
    stable = cohorts.table(folder / "lei_stable_reliable.csv")
    study.add_stable("LEI (synthetic)", stable)
    draws = cohorts.with_rnfl_ageing(stable * 4, np.random.default_rng(1))
    aged = study.add_stable("LEI, RNFL ageing added, four draws", draws)
    study.add_worsening("LEI (synthetic)", cohorts.table(folder / "lei_reliable.csv"), aged)


def retest(study: Study, folder: Path, count: int) -> None:
    rng = np.random.default_rng(2)
    study.add_stable("Retest eyes, in true order", cohorts.respaced(read_eyes(folder / "retest.csv")))
    study.add_stable("Retest eyes, shuffled", cohorts.respaced(_retest(folder, 3 * count), rng))
    study.add_sector("Retest eyes, shuffled", cohorts.respaced(_retest(folder, count), rng, sector_loss=True))


def real(study: Study, folder: Path, count: int) -> None:
    eyes = _uwhvf(folder)
    study.add_last_visit("UWHVF", [cohorts.eye_of(eye.years, eye.ages, eye.db) for eye in eyes])
    study.add_last_visit("Run backwards", cohorts.backwards(eyes))
    study.add_last_visit("Run backwards, held-out patients", cohorts.backwards(_held_out(folder)))
    study.add_last_visit("Shuffled, ageing put back", cohorts.shuffled(eyes, np.random.default_rng(2)))


def simulated(study: Study, folder: Path, count: int) -> None:
    rng, eyes = np.random.default_rng(3), _held_out(folder)
    for kind, noise in NOISES.items():
        oct = kind != "retest-like"
        name = f"Simulated, {kind}, {'with' if oct else 'no'} OCT"
        stable = study.add_stable(name, cohorts.simulated(eyes, "stable", noise, count, 10, rng, oct))
        study.add_worsening(name, cohorts.simulated(eyes, "worsening", noise, count, 10, rng, oct), stable)
        study.add_sector(
            f"Simulated, {kind}, no OCT", cohorts.simulated(eyes, "sector", noise, count, 10, rng, False)
        )


def long(study: Study, folder: Path, count: int) -> None:
    rng = np.random.default_rng(4)
    eyes = cohorts.respaced(_retest(folder, count), rng, visits=30)
    study.add_stable("Retest eyes, shuffled, 30 visits", eyes)
    study.add_stable("The same, with simulated OCT", cohorts.with_stable_scans(eyes, rng))


PARTS = {part.__name__: part for part in (lei, retest, real, simulated, long)}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.verdict_study", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--eyes", type=int, default=300, help="in each simulated cohort")
    parser.add_argument("--data", type=Path, default=SHARED / "fields")
    arguments, study = parser.parse_args(), Study()
    for name in arguments.only:
        PARTS[name](study, arguments.data, arguments.eyes)
    print(*study.lines(), sep="\n")


if __name__ == "__main__":
    main()
