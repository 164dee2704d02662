"""A printed field's values: their own arithmetic, and the exam that they make."""

import datetime as dt

import numpy as np

from clinic.readers import cells, perimetry
from clinic.readers.printouts.report import Faults, Part, Texts, eye_in
from ml.exams import Field, Printed, Side
from ml.fields.grids import GRIDS, as_seen, blind_spot

# Threshold minus total deviation is the normal hill of vision. On nine real tests rounding left every point
# within 1.32 dB of the fitted surface.
HILL_WITHIN_DB = 1.5
# Zeiss's weights are unpublished. Ours give its indices within this much, and a tenth of their size.
MD_WITHIN_DB, PSD_WITHIN_DB, AND_SHARE = 0.8, 0.7, 0.1
VFI_WITHIN = 35
TOO_GOOD_DB, TRIGGER_HAPPY = 5, 0.15  # a positive MD plus half the PSD; only many false positives pass it
DEGREES_A_CELL = {"24-2": 6, "30-2": 6, "10-2": 2}
STRATEGIES = ("SITA Standard", "SITA Fast", "SITA Faster", "Full Threshold", "FastPac", "SITA SWAP")
STIMULI = tuple(f"{size}, {colour}" for colour in ("White", "Blue", "Red") for size in perimetry.SIZES)
HEMIFIELD = (
    "within normal limits",
    "borderline",
    "outside normal limits",
    "general reduction of sensitivity",
    "borderline/general reduction",
    "abnormally high sensitivity",
)


def point_names(pattern: str, eye: Side, plot: str = "db") -> list[str]:
    """The name of each of the grid's points in one plot, such as "db_-15_3", by where it is printed."""
    return [f"{plot}_{x:g}_{y:g}" for x, y in as_seen(GRIDS[pattern], eye).tolist()]


def _plot(texts: Texts, pattern: str, eye: Side, plot: str) -> np.ndarray:
    read = perimetry.threshold if plot in ("db", "retest") else float
    return np.array(
        [read(texts[name]) if texts.get(name) else np.nan for name in point_names(pattern, eye, plot)]
    )


def hill(xy: np.ndarray, normal_db: np.ndarray) -> np.ndarray:
    """The smooth surface through these normal values, which a few wrong or missing ones do not bend."""
    x, y = (xy / np.abs(xy).max()).T
    dome = [np.ones(len(x)), y, np.hypot(x, y)]
    square = [*dome, x, x * x, x * y, y * y]
    cubic = [*square, x**3, x * x * y, x * y * y, y**3]
    known = np.isfinite(normal_db)
    if known.sum() < len(xy) / 2:
        return np.full(len(xy), np.nan)
    surface = np.full(len(xy), np.nanmedian(normal_db))
    # From coarse to fine, so that the finer terms cannot chase a wrong value at the edge.
    for terms, within_db in (dome, 6), (square, 3.5), (square, 2.5), (cubic, 2.5):
        near = known & (np.abs(normal_db - surface) <= within_db)
        columns = np.column_stack(terms)
        surface = columns @ np.linalg.lstsq(columns[near], normal_db[near], rcond=None)[0]
    return surface


def normals(texts: Texts, pattern: str, eye: Side) -> np.ndarray:
    """Each threshold less its total deviation. A retested point counts with the mean of its two values."""
    first, again = _plot(texts, pattern, eye, "db"), _plot(texts, pattern, eye, "retest")
    return np.where(np.isnan(again), first, (first + again) / 2) - _plot(texts, pattern, eye, "total")


def impossible_indices(
    md: float | None, psd: float | None, vfi: float | None, false_positives: float | None
) -> Faults:
    """Indices that no field has together. The usual cause is a lost minus sign."""
    if md is not None and vfi is not None and abs(vfi - (100 + 3 * min(md, 0))) > VFI_WITHIN:
        return dict.fromkeys(
            ("md", "vfi"), "The VFI and the MD cannot both be right. Check them and the MD's sign."
        )
    if (
        md is not None
        and md > 0
        and md + (psd or 0) / 2 > TOO_GOOD_DB
        and (false_positives or 0) <= TRIGGER_HAPPY
    ):
        return {"md": "Very few reliable fields have so high an MD with this PSD. Check the MD's sign."}
    return {}


def _index_faults(texts: Texts, xy: np.ndarray, total_db: np.ndarray) -> Faults:
    found = {}
    md, psd = (cells.number(texts.get(name, "")) for name in ("md", "psd"))
    if (known := np.isfinite(total_db)).sum() >= len(xy) - 4:
        weights = 1 / (1 + (np.hypot(*xy[known].T) / 20) ** 2)  # the centre counts for more
        mean = np.average(total_db[known], weights=weights)
        spread = np.sqrt(np.average((total_db[known] - mean) ** 2, weights=weights))
        for name, printed, ours, within in (
            ("md", md, mean, MD_WITHIN_DB),
            ("psd", psd, spread, PSD_WITHIN_DB),
        ):
            if printed is not None and abs(printed - ours) > within + AND_SHARE * abs(printed):
                found[name] = f"The total deviation plot gives about {ours:.1f} dB."
    return found


def faults(part: Part, texts: Texts) -> Faults:
    """The values that the rest of the page contradicts."""
    pattern, eye = part.evidence["pattern"], eye_in(texts)
    both, xy = {**part.evidence, **texts}, GRIDS[pattern]
    normal_db = normals(both, pattern, eye)
    off = normal_db - hill(xy, normal_db)
    found = {
        name: "This does not agree with the total deviation at the same point."
        for name, wrong in zip(point_names(pattern, eye), np.abs(off) > HILL_WITHIN_DB, strict=True)
        if wrong
    }
    rates = {}
    for name in "fixation_losses", "false_positives", "false_negatives":
        try:
            rates[name] = cells.fraction(texts.get(name, ""))
        except cells.BadValue as why:
            found[name] = f"This {why}."
    md, psd, vfi = (cells.number(texts.get(name, "")) for name in ("md", "psd", "vfi"))
    found |= impossible_indices(md, psd, vfi, rates.get("false_positives"))
    return found | _index_faults(texts, xy, _plot(both, pattern, eye, "total"))


def exam(part: Part, texts: Texts, date: dt.date) -> Field:
    pattern, eye = part.evidence["pattern"], eye_in(texts)
    size, _, colour = (texts["stimulus"] or "III, White").partition(", ")
    md, psd, vfi = (cells.number(texts.get(name, "")) for name in ("md", "psd", "vfi"))
    # A deviation plot is kept only if all of it was clear, and nobody had to change a threshold.
    points = {name: part.values[name] for name in point_names(pattern, eye)}
    unchanged = all(texts[name] == value.text or value.dispensable for name, value in points.items())
    total, general = (
        np.where(blind_spot(GRIDS[pattern]), np.nan, _plot(part.evidence, pattern, eye, plot))
        if unchanged and plot in part.evidence["clear_plots"].split()
        else None
        for plot in ("total", "pattern")
    )
    return Field(
        eye=eye,
        date=date,
        time=cells.time(texts.get("time", "")),
        age=cells.number(texts.get("age", "")),
        instrument="HFA",
        pattern=pattern,
        xy=GRIDS[pattern],
        db=_plot(texts, pattern, eye, "db"),
        strategy=perimetry.strategy_name(texts["strategy"]),
        stimulus=size,
        white_on_white=colour == "White" and "SWAP" not in texts["strategy"],
        duration_s=cells.duration_s(texts.get("duration", "")),
        false_positives=cells.fraction(texts["false_positives"]),
        false_negatives=cells.fraction(texts["false_negatives"]),
        fixation_losses=cells.fraction(texts["fixation_losses"]),
        device=Printed(
            md=md,
            psd=psd,
            vfi=vfi,
            ght=texts.get("ght") or None,
            md_p=cells.number(part.evidence.get("md_p", "")),
            psd_p=cells.number(part.evidence.get("psd_p", "")),
            total_deviation_db=total,
            pattern_deviation_db=general,
        ),
    )
