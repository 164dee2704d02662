"""Life expectancy, from the United States Social Security period life table for 2017."""

import numpy as np

_YEARS_LEFT = {  # by age: of men, of women
    20: (56.85, 61.63),
    25: (52.22, 56.78),
    30: (47.65, 51.97),
    35: (43.10, 47.20),
    40: (38.56, 42.47),
    45: (34.06, 37.80),
    50: (29.67, 33.23),
    55: (25.50, 28.81),
    60: (21.58, 24.56),
    65: (17.89, 20.45),
    70: (14.39, 16.54),
    75: (11.14, 12.92),
    80: (8.28, 9.68),
    85: (5.89, 6.95),
    90: (4.05, 4.78),
    95: (2.81, 3.31),
    100: (2.12, 2.42),
}
_AGES, _BY_SEX = list(_YEARS_LEFT), np.array(list(_YEARS_LEFT.values())).T


def years_left(age: float, sex: str = "") -> float:
    """The mean remaining years of life. `sex` is "M" or "F"; anything else takes the mean of the two."""
    men, women = (float(np.interp(age, _AGES, table)) for table in _BY_SEX)
    until_adult = max(0.0, _AGES[0] - age)  # few die before the table begins
    return until_adult + {"M": men, "F": women}.get(sex, (men + women) / 2)
