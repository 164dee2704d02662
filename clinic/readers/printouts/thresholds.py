"""A Humphrey print-out's thresholds, each settled against the deviations printed for the same point."""

from dataclasses import replace

import numpy as np

from clinic.readers import perimetry
from clinic.readers.printouts import covered, fields, recognise
from clinic.readers.printouts.geometry import Box
from clinic.readers.printouts.plots import STEPS, Cell, Plot
from clinic.readers.printouts.recognise import shaped
from clinic.readers.printouts.report import LIKELY, UNCLEAR, Value
from ml.exams import Side
from ml.fields.grids import GRIDS, as_seen, blind_spot

MOST_MISFITS = 4  # cells that are blank and should not be, or the other way round
SETTLED = 0.99  # the share that a reading needs among those that agree with the deviations
COVERED = "The blind spot's triangle lies on this number."
_SEEN = shaped(r"([1-4]?\d|50)")
_NOT_SEEN = shaped(r"[<(\[{«cCkK]+0|<.?", "<0")  # an HFA II's "<" is as tall and thin as a bracket
_DEVIATION = shaped(r"(0|-?[1-9]|-?[1-3]\d)")
_NEGATIVE = shaped(r"-?([1-9]|[1-3]\d)", r"-\1")
_BRACKETED = shaped(r"\W*?[(\[{C](.{1,3}?)[)\]}]\W*")


def _threshold(text: str) -> str | None:
    return _NOT_SEEN(text) or _SEEN(text)


def _retest(text: str) -> str | None:
    return _threshold(_BRACKETED(text) or "")


def _cells(pattern: str, eye: Side) -> list[Cell]:
    return [(x, y) for x, y in (as_seen(GRIDS[pattern], eye) / fields.DEGREES_A_CELL[pattern]).tolist()]


def grids_like(total: Plot) -> list[tuple[str, Side]]:
    """The patterns and eyes whose total deviation plot has this one's shape. A 10-2's fits either eye."""
    printed = {(x, y) for x in STEPS.tolist() for y in STEPS.tolist() if total.has_print(total.box((x, y)))}
    misfits: dict[tuple[str, Side], int] = {}
    for pattern in fields.DEGREES_A_CELL:
        for eye in "OD", "OS":
            own = zip(_cells(pattern, eye), blind_spot(GRIDS[pattern]), strict=True)
            misfits[pattern, eye] = len(printed ^ {cell for cell, blind in own if not blind})
    return [grid for grid, count in misfits.items() if count == min(misfits.values()) <= MOST_MISFITS]


def _starts_with_angle(ink: np.ndarray, digit: float) -> bool:
    """True if the leftmost ink is a point at half height, as that of "<" is and no digit's."""
    rows, columns = np.nonzero(ink > 0.5 * ink.max())
    tip = rows[columns < columns.min() + 0.15 * digit]
    return bool(abs(tip.mean() - len(ink) / 2) < 0.1 * digit and np.ptp(tip) < 0.4 * digit)


def _deviation(ink: np.ndarray, digit: float, box: Box) -> Value:
    if start := recognise.after_minus(ink, digit):
        return recognise.from_ink(ink[:, start:], _NEGATIVE, box, once=True)
    return recognise.from_ink(ink, _DEVIATION, box, once=True)


def _value(plot: Plot, cell: Cell, retest: bool) -> Value:
    box = plot.box(cell, retest=retest)
    if not plot.has_print(box):
        return Value(doubt=recognise.UNREAD, box=box)
    if not plot.of_thresholds:
        return _deviation(plot.cut(box), plot.digit, box)
    form = _retest if retest else _threshold
    value = recognise.from_ink(plot.cut(box), form, box)
    if not plot.is_covered(box):
        return value
    untouched = recognise.from_ink(replace(plot, blind_spot=None).cut(box), form, box)
    if _starts_with_angle(plot.cut(box), plot.digit):
        value = replace(value, text="<0", chances=value.chances | {"<0": LIKELY})
    elif not untouched.doubt:
        value = untouched  # a 4 can be taken for the triangle
    return replace(value, doubt=COVERED)


def _read(plot: Plot | None, cells: list[Cell], *, retest: bool = False) -> list[Value]:
    return [_value(plot, cell, retest) if plot else Value(doubt=recognise.UNREAD) for cell in cells]


def _deviation_chances(total: Value, general: Value, shift: float) -> dict[int, float]:
    """Of each total deviation, from its own cell and from the pattern deviation, which is `shift` higher."""
    own = {int(text): chance for text, chance in total.chances.items()}
    own |= {-db: 0.05 * chance for db, chance in own.items() if db > 0 and -db not in own}  # a faint minus
    other = {int(text) - shift: chance for text, chance in general.chances.items()}
    if not other or np.isnan(shift):
        return own
    own = {round(db): 0.03 * chance for db, chance in other.items()} | own
    return {
        db: chance * (0.05 + sum(echo for near, echo in other.items() if abs(near - db) <= 1))
        for db, chance in own.items()
    }


def _settled(
    value: Value, retest: Value, deviations: dict[int, float], normal_db: float
) -> tuple[Value, str, str]:
    """The threshold, its retest and its total deviation: the likeliest readings that agree."""
    weights = {}
    for first, chance in value.chances.items():
        for second, echo in (retest.chances or {"": 1.0}).items():
            db = np.mean([perimetry.threshold(text) for text in (first, second) if text])
            for deviation, support in deviations.items():
                if abs(db - deviation - normal_db) <= fields.HILL_WITHIN_DB:
                    weights[first, second, str(deviation)] = chance * echo * support
    if not weights:
        likeliest = str(max(deviations, key=deviations.__getitem__, default=""))
        return (
            value if likeliest else value.doubted("No deviation could be read to check this by."),
            retest.text,
            likeliest,
        )
    first, second, deviation_text = best = max(weights, key=weights.__getitem__)
    share = sum(weight for way, weight in weights.items() if way[0] == first) / sum(weights.values())
    clear = first == value.text and weights[best] > 0.02
    clear = clear and (not value.doubt or (share >= SETTLED and value.chances[first] >= LIKELY))
    return replace(value, text=first, doubt="" if clear else UNCLEAR), second, deviation_text


def read(
    plots: tuple[Plot, Plot, Plot | None], pattern: str, eye: Side, *, retested: bool
) -> tuple[dict[str, Value], dict[str, str]]:
    """The thresholds by `fields.point_names`, and the retests and deviations as evidence."""
    cells, blind = _cells(pattern, eye), blind_spot(GRIDS[pattern])
    numbers = plots[0]
    if blind.any():
        numbers = replace(numbers, blind_spot=(2.5 if eye == "OD" else -2.5, -0.25))
    found = {
        "db": _read(numbers, cells),
        "retest": _read(numbers if retested else None, cells, retest=True),
        "total": _read(plots[1], cells),
        "pattern": _read(plots[2], cells),
    }
    names = {plot: fields.point_names(pattern, eye, plot) for plot in found}
    texts = {name: value.text for plot in found for name, value in zip(names[plot], found[plot], strict=True)}
    hill = fields.hill(GRIDS[pattern], fields.normals(texts, pattern, eye))
    shifts = [
        int(b.text) - int(a.text)
        for a, b in zip(found["total"], found["pattern"], strict=True)
        if a.text and b.text
    ]
    shift = np.nan
    if len(shifts) > len(cells) / 2:
        shift = float(
            np.mean([one for one in shifts if abs(one - np.percentile(shifts, 50, method="nearest")) <= 1])
        )
    values, clear = {}, {"total", "pattern"}
    sure = {cell: value.text for cell, value in zip(cells, found["db"], strict=True) if not value.doubt}
    for at, name in enumerate(names["db"]):
        value, total, general = (found[plot][at] for plot in ("db", "total", "pattern"))
        if blind[at]:
            text = covered.likeliest(numbers, cells[at], value.text, sure) if value.doubt else value.text
            values[name] = replace(value, text=text, dispensable=True)
            continue
        if np.isnan(hill[at]):
            value = value.doubted("Too few deviations could be read to check this by.")
        values[name], texts[names["retest"][at]], deviation = _settled(
            value, found["retest"][at], _deviation_chances(total, general, shift), hill[at]
        )
        texts[names["total"][at]] = deviation
        if total.doubt or total.text != deviation or values[name].doubt:
            clear.clear()
        elif general.doubt or not abs(int(general.text) - int(deviation) - shift) <= 1:
            clear.discard("pattern")
    evidence = {name: text for name, text in texts.items() if text and name not in values}
    return values, evidence | {"pattern": pattern, "clear_plots": " ".join(sorted(clear))}
