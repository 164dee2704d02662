"""How far two graders, or two methods, agree."""

from collections.abc import Sequence

import numpy as np


def cohen_kappa(first: Sequence[object], second: Sequence[object]) -> float | None:
    """Agreement beyond chance between two graders; None where chance alone gives full agreement."""
    observed = np.mean([one == other for one, other in zip(first, second, strict=True)])
    chance = sum(first.count(answer) * second.count(answer) for answer in set(first)) / len(first) ** 2
    return None if chance == 1 else float((observed - chance) / (1 - chance))
