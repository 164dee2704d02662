"""A Humphrey test's indices without its points, as Zeiss gives them to record systems.

The EMR XML names the values, and DICOM reports number the same ones in the private group 7717.
"""

import datetime as dt
import re
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from clinic.readers import cells, perimeters, perimetry
from clinic.readers.cells import BadValue, quoted
from ml.exams import Field, Printed, Side

T = TypeVar("T")
Values = Callable[[str], str]  # the text of a value by its name in the EMR XML; empty if there is none

PATTERN = re.compile(r"24-2C|24-2|30-2|10-2")
NOT_THRESHOLD = "it is not a 24-2, 30-2 or 10-2 threshold test"
ELEMENTS = {
    "test_name": 0x01, "test_strategy": 0x02, "stimulus_size": 0x03, "stimulus_color": 0x04,
    "background_color": 0x05, "fixation_trials": 0x08, "fixation_errors": 0x09,
    "false_positive_percent": 0x10, "false_positive_trials": 0x11, "false_positive_errors": 0x12,
    "false_negative_percent": 0x13, "false_negative_trials": 0x14, "false_negative_errors": 0x15,
    "mean_deviation": 0x16, "mean_deviation_probability": 0x17, "pattern_standard_deviation": 0x18,
    "pattern_standard_deviation_probability": 0x19, "glaucoma_hemifield_test": 0x23, "test_date": 0x32,
    "test_time": 0x33, "visual_field_index": 0x34,
}  # fmt: skip


def _parsed(values: Values, name: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(values(name))
    except BadValue as why:
        raise BadValue(f"{name} {quoted(values(name))} {why}") from None


def _number(values: Values, name: str, low: float, high: float) -> float | None:
    """The perimeter may put XX after a rate that is too high."""
    return _parsed(values, name, lambda text: cells.within(cells.number(text.rstrip("%xX ")), low, high))


def _counted(values: Values, name: str) -> float | None:
    return cells.ratio(*(_number(values, f"{name}_{part}", -100, 999) for part in ("errors", "trials")))


def _rate(values: Values, name: str) -> float | None:
    """SITA's estimate, in which -100 means that there is none, or else the counted answers."""
    percent = _number(values, f"{name}_percent", -100, 100)
    if percent is not None and percent >= 0:
        return percent / 100
    return None if percent and "SITA" in values("test_strategy").upper() else _counted(values, name)


def field(
    values: Values, *, eye: Side, date: dt.date, time: dt.time | None, age: float | None, instrument: str
) -> Field:
    """The test as a field without points. Raises `BadValue` if it is of a kind that is not followed."""
    named, md = PATTERN.search(values("test_name")), _number(values, "mean_deviation", -40, 20)
    if not named or md is None:
        raise BadValue(f"{NOT_THRESHOLD} with a mean deviation")
    strategy = perimetry.strategy_name(values("test_strategy"))
    white = "SWAP" not in strategy and perimeters.is_white(
        values("stimulus_color"), values("background_color")
    )
    if white:
        perimeters.check_background(values("background_color"))
    return Field(
        eye=eye,
        date=date,
        time=time,
        age=age,
        instrument=instrument,
        pattern=named[0],
        xy=np.empty((0, 2)),
        db=np.empty(0),
        strategy=strategy,
        stimulus=_parsed(values, "stimulus_size", perimetry.stimulus_size),
        white_on_white=white,
        false_positives=_rate(values, "false_positive"),
        false_negatives=_rate(values, "false_negative"),
        fixation_losses=_counted(values, "fixation"),
        device=Printed(
            md=md,
            psd=_number(values, "pattern_standard_deviation", 0, 30),
            vfi=_number(values, "visual_field_index", 0, 100),
            ght=perimetry.ght_name(values("glaucoma_hemifield_test")),
            md_p=perimetry.probability(values("mean_deviation_probability")),
            psd_p=perimetry.probability(values("pattern_standard_deviation_probability")),
        ),
    )
