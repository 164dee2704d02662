"""The verdict beside the six methods, visit by visit, under each kind of noise. Prints Markdown."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks import verdict_cohorts as cohorts
from benchmarks.harness import SHARED
from clinic.analysis.cohort_table import TableEye
from ml.fields.method import MIN_FIELDS, TITLES
from ml.simulation.series import NOISES
from ml.training.recipes.real_eyes import read_eyes
from ml.verdict.analysis import analyse_eye

FIRST_LOOK = 3
Row = Sequence[object]


@dataclass(frozen=True)
class Looks:
    """One eye at each visit."""

    states: list[str]
    flagged: set[str]  # by these methods, at any visit
    p: dict[str, list[float]]  # one-sided, by "verdict", "md" and "poplr"; from the fifth field


def look(eye: TableEye, last_only: bool = False) -> Looks:
    looks = Looks([], set(), {"verdict": [], "md": [], "poplr": []})
    for visit in eye.visits[-1:] if last_only else eye.visits[FIRST_LOOK - 1 :]:
        analysis = analyse_eye(eye.record(visit))
        looks.states.append(analysis.verdict.state)
        if (series := analysis.fields.main) and (trend := series.md_trend) and series.poplr_p:
            looks.flagged.update(method.name for method in series.methods if method.worsening)
            looks.flagged.update(["vote"] * (series.vote == "progressing"))
            looks.p["verdict"].append(analysis.verdict.change_p or 1)
            looks.p["md"].append(trend.p / 2 if trend.slope < 0 else 1 - trend.p / 2)
            looks.p["poplr"].append(series.poplr_p)
    return looks


def share(flags: Sequence[object]) -> str:
    return f"{100 * np.mean(np.array(flags, bool)):.1f}"


def ever(eyes: list[Looks]) -> list[str]:
    called = share(["progressing" in eye.states for eye in eyes])
    return [called, *(share([name in eye.flagged for eye in eyes]) for name in (*TITLES, "vote"))]


class Study:
    def __init__(self) -> None:
        self.stable: list[Row] = []
        self.worsening: list[Row] = []
        self.sector: list[Row] = []
        self.single: list[Row] = []

    def add_stable(self, name: str, cohort: list[TableEye]) -> list[Looks]:
        eyes = [look(eye) for eye in cohort]
        worried = share([{"suspect", "progressing"} & set(eye.states) for eye in eyes])
        settled = share([eye.states[-1] == "no_change" for eye in eyes])
        self.stable.append([name, len(eyes), *ever(eyes), worried, settled])
        return eyes

    def add_worsening(self, name: str, cohort: list[TableEye], stable: list[Looks]) -> None:
        eyes = [look(eye) for eye in cohort]
        matched = []
        for method in (
            "md",
            "poplr",
        ):  # one level for every look, such that 5% of the stable eyes ever pass it
            level = np.sort([min(eye.p[method]) for eye in stable])[int(0.05 * len(stable))]
            matched.append(share([min(eye.p[method]) < level for eye in eyes]))
        self.worsening.append([name, len(eyes), *ever(eyes), *matched])

    def add_sector(self, name: str, cohort: list[TableEye]) -> None:
        states = [look(eye, last_only=True).states[-1] for eye in cohort]
        self.sector.append(
            [
                name,
                len(states),
                *(share([s == wanted for s in states]) for wanted in ("no_change", "progressing")),
            ]
        )

    def add_single(self, name: str, cohort: list[TableEye]) -> None:
        eyes = [look(eye, last_only=True) for eye in cohort]
        hits = [[eye.p[method][0] < 0.05 for eye in eyes] for method in ("verdict", "md", "poplr")]
        self.single.append([name, len(eyes), *(f"{sum(flags)} ({share(flags)}%)" for flags in hits)])

    def lines(self) -> Iterator[str]:
        methods = ["Verdict", *TITLES.values(), "Vote"]
        for title, columns, rows in (
            (
                "Stable eyes ever called progressing, %",
                [*methods, "Ever suspect or worse", "No change at the end"],
                self.stable,
            ),
            (
                "Worsening eyes called by the tenth visit, %",
                [*methods, "MD at 5%", "PoPLR at 5%"],
                self.worsening,
            ),
            ("One sector loses 1.5 dB a year: tenth visit, %", ["No change", "Progressing"], self.sector),
            ("One look: p < 0.05", ["`change_p`", "MD trend, one-sided", "PoPLR"], self.single),
        ):
            if rows:
                header = [title, "Eyes", *columns]
                yield from (
                    f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows)
                )
                yield ""


def lei(study: Study, folder: Path, count: int) -> None:
    stable = cohorts.table(folder / "lei_stable_reliable.csv")
    reference = study.add_stable("LEI (synthetic)", stable)
    study.add_stable("LEI, RNFL ageing added", cohorts.with_rnfl_ageing(stable, np.random.default_rng(1)))
    study.add_worsening("LEI (synthetic)", cohorts.table(folder / "lei_reliable.csv"), reference)


def real(study: Study, folder: Path, count: int) -> None:
    rng, retest = np.random.default_rng(2), read_eyes(folder / "retest.csv")
    eyes = [eye for eye in read_eyes(folder / "uwhvf.csv") if len(eye.years) >= MIN_FIELDS]
    repeated = retest * -(-count // len(retest))
    study.add_stable("Retest eyes, in true order", cohorts.respaced(retest))
    study.add_stable("Retest eyes, shuffled", cohorts.respaced(repeated, rng))
    study.add_stable("UWHVF shuffled, 5 or 6 visits", cohorts.shuffled(eyes, rng))
    study.add_sector("Retest eyes, shuffled", cohorts.respaced(repeated, rng, sector_loss=True))
    study.add_single("UWHVF in true order (fitted on)", [cohorts.eye_of(e.years, e.ages, e.db) for e in eyes])
    study.add_single("UWHVF shuffled, ageing put back", cohorts.shuffled(eyes * 3, rng))


def simulated(study: Study, folder: Path, count: int) -> None:
    rng = np.random.default_rng(3)
    eyes = [eye for eye in read_eyes(folder / "uwhvf.csv") if len(eye.years) >= MIN_FIELDS]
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
    eyes = [eye for eye in read_eyes(folder / "uwhvf.csv") if len(eye.years) >= MIN_FIELDS]
    for oct in (False, True):
        cohort = cohorts.simulated(eyes, "stable", NOISES["retest-like"], count // 2, 30, rng, oct)
        study.add_stable(f"Simulated, 30 visits, {'with' if oct else 'no'} OCT", cohort)


PARTS = {part.__name__: part for part in (lei, real, simulated, long)}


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
