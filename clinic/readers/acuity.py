"""Visual acuity as people write it, read as logMAR."""

import math
import re

from clinic.readers import cells
from ml.acuity import BEST, OFF_CHART, WORST

_SPELLINGS = {"FC": "CF", "HMO": "HM", "LP": "PL", "POL": "PL", "NLP": "NPL"}
_SNELLEN = re.compile(r"(\d{1,2}(?:\.\d)?) ?/ ?(\d{1,4}(?:\.\d+)?)(?: ?[+-] ?\d)?")


def parse(text: str, scale: str = "") -> float:
    """6/9, 20/30-1 or CF. A bare number needs its `scale`: 1.0 is normal as a decimal and poor as logMAR."""
    plain = text.strip().upper().replace(",", ".")
    if (word := _SPELLINGS.get(plain, plain)) in OFF_CHART:
        return OFF_CHART[word]
    if match := _SNELLEN.fullmatch(plain):
        value = math.log10(float(match[2]) / float(match[1])) if min(map(float, match.groups())) else math.inf
    else:
        try:
            number = cells.number(plain)
        except cells.BadValue:
            number = None
        if number is None:
            raise cells.BadValue("is not an acuity such as 6/9, 20/30, CF, HM, PL or NPL")
        if not scale:
            raise cells.BadValue(
                "may be logMAR or decimal; name the column acuity_logmar or acuity_decimal, or write 6/9"
            )
        value = number if scale == "logmar" else -math.log10(number) if number > 0 else math.inf
    if not BEST <= value <= WORST:
        raise cells.BadValue("is not a possible acuity")
    return round(value, 2)
