"""Reading simulated report pages: `python -m benchmarks.printout_accuracy [--pages 500] [--seed N]`.

Pages vary in layout, font, scale, skew, blur and JPEG noise. Each is counted as if its identity were text
that matched, so only the checks on its values stand between it and the record.
"""

import argparse
import time
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from PIL import ImageFont

from clinic.readers import detect, listing
from clinic.readers.contents import Refused
from clinic.readers.printouts.report import Value
from tests.fixtures.printouts import cirrus_pages, field_pages, oct_pages, paper

LAYOUTS = (
    cirrus_pages.cirrus_disc,
    cirrus_pages.cirrus_macula,
    field_pages.hfa3,
    field_pages.hfa2,
    oct_pages.topcon_hood,
    oct_pages.spectralis_rnfl,
)
FONTS = (
    "LiberationSans-Regular.ttf", "LiberationSans-Bold.ttf", "LiberationSansNarrow-Regular.ttf",
    "LiberationSerif-Regular.ttf", "DejaVuSans.ttf", "DejaVuSansCondensed.ttf", "Arial.ttf",
)  # fmt: skip
SMALL_PRINT = {oct_pages.topcon_hood: 1.4, oct_pages.spectralis_rnfl: 1.4}  # these are drawn so much wider
NOT_NUMBERS = (".colours", ".maps", ".profile_derived", ".left_out")


class Outcome(NamedTuple):
    read: bool
    unattended: bool
    wrong: list[tuple]  # numbers that differ from the print
    other: list[tuple]  # colours, maps and profiles that differ or are missing
    doubts: list[str]
    seconds: float


def installed_fonts() -> list[str]:
    found = []
    for name in FONTS:
        try:
            ImageFont.truetype(name)
        except OSError:
            continue
        found.append(name)
    return found


def page_file(number: int, seed: int, fonts: list[str]) -> tuple[str, bool, bytes, list[dict]]:
    """A page's layout, whether it is clean, its file, and what is printed on it."""
    rng = np.random.default_rng([seed, number])
    layout, clean = LAYOUTS[number % len(LAYOUTS)], number // len(LAYOUTS) % 2 == 0
    page, wider = layout(rng, str(rng.choice(fonts))), SMALL_PRINT.get(layout, 1)
    if clean and rng.random() < 0.3:
        data = paper.pdf((paper.scanned(page.image, int(wider * rng.uniform(1000, 1700))), page.header))
    elif clean:
        data = paper.saved(
            paper.scanned(page.picture(), int(wider * rng.uniform(800, 1700))), "JPEG", quality=90
        )
    elif page.truth[0]["kind"] == "field" and rng.random() < 0.4:
        data = paper.tiff(paper.faxed(page.picture(), int(rng.choice([98, 196])), rng.uniform(-2, 2)))
    else:
        width, skew, blur, noise = (
            wider * rng.uniform(750, 1500),
            rng.uniform(-3, 3),
            rng.uniform(0, 0.8),
            rng.uniform(0, 6),
        )
        scan = paper.scanned(page.picture(), int(width), skew, blur, noise, number)
        data = paper.saved(scan, "JPEG", quality=int(rng.integers(40, 85)))
    return layout.__name__, clean, data, page.truth


def outcome(data: bytes, truth: list[dict]) -> Outcome:
    start = time.process_time()
    try:
        contents = detect.read(data)
    except Refused:
        return Outcome(False, False, [], [], [], time.process_time() - start)
    seconds = time.process_time() - start
    parts = [part for report in contents.unconfirmed for part in report.parts]
    doubts = [name for part in parts for name in part.doubts]
    if unattended := not any(part.needs_person for part in parts):
        for part in parts:  # as it would be filed
            part.values |= {name: Value() for name in part.doubts}
    entries = [entry for entry in listing.describe(contents) if entry["kind"] == truth[0]["kind"]]
    if not entries:
        return Outcome(False, False, [], [], [], seconds)
    wrong, other = [], []
    for path, printed, found in paper.differences(truth, entries):
        if any(name in path for name in NOT_NUMBERS):
            other.append((path, printed, found))
        elif unattended and found is None and _is_dispensable(path, truth[0]):
            other.append((".left_out", printed, found))
        else:
            wrong.append((path, printed, found))
    return Outcome(True, unattended, wrong, other, doubts, seconds)


def _is_dispensable(path: str, truth: dict) -> bool:
    """No analysis uses RNFL symmetry or the blind spot's thresholds, so doubtful ones are left out."""
    if ".points." not in path:
        return path.endswith("symmetry_percent")
    point = truth["points"][int(path.split(".")[3])]
    return (point["x"], abs(point["y"])) == (15 if truth["eye"] == "OD" else -15, 3)


def table(outcomes: dict[tuple[str, bool], list[Outcome]]) -> None:
    print("| Layout | Pages | Read | All right | Unattended | Unattended and wrong | CPU s | Longest |")
    print("|---|---|---|---|---|---|---|---|")
    for clean in True, False:
        rows = {name: some for (name, kind), some in outcomes.items() if kind == clean}
        rows["all"] = [one for own in rows.values() for one in own]
        for name, some in rows.items():
            counts = (
                len(some),
                sum(one.read for one in some),
                sum(one.read and not one.wrong for one in some),
                sum(one.unattended for one in some),
                sum(one.unattended and bool(one.wrong) for one in some),
                *np.percentile([one.seconds for one in some] or [0], [50, 100]).round(1),
            )
            print(f"| {name}, {'clean' if clean else 'degraded'} | {' | '.join(map(str, counts))} |")
    passed = [one for some in outcomes.values() for one in some if one.unattended]
    for name in NOT_NUMBERS:
        faults = [fault for one in passed for fault in one.other if name in fault[0]]
        missing = sum(found is None for *_, found in faults)
        print(
            f"On pages that need no person, {name[1:]}: {missing} missing, {len(faults) - missing} different"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=500)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--each", action="store_true", help="print every page that was not wholly right")
    options = parser.parse_args()
    fonts, outcomes = installed_fonts(), defaultdict(list)
    print("Fonts:", ", ".join(fonts))
    for number in range(options.pages):
        name, clean, data, truth = page_file(number, options.seed, fonts)
        outcomes[name, clean].append(one := outcome(data, truth))
        if options.each and (one.wrong or one.other or not one.unattended):
            print(number, name, clean, str(one)[:600], flush=True)
    table(outcomes)


if __name__ == "__main__":
    main()
