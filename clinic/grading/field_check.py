"""The verdict and the six field methods against the clinic's own graders."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from clinic.analysis import progression, results
from clinic.grading import training
from clinic.grading.models import Answered, Question
from ml.training.metrics import rates
from ml.verdict.analysis import EyeAnalysis


@dataclass(frozen=True)
class MethodCheck:
    title: str
    progressing: int  # eyes, by the graders
    stable: int
    sensitivity: float
    specificity: float


def against_graders() -> list[MethodCheck]:
    """Each method's sensitivity and specificity against the graders.

    Only eyes with no field since they were graded count, and not those worse at the last visit alone.
    """
    gradings = training.settled(Question.FIELD)
    by_eye = {grading.eye_id: grading for grading in gradings if grading.since != grading.until}
    calls = defaultdict(list)
    for result in results.current(progression.KIND).filter(eye__in=gradings.values("eye")).iterator(100):
        analysis, grading = results.value_of(result, EyeAnalysis), by_eye.get(result.eye_id)
        if not grading or not analysis.fields.main or analysis.fields.main.dates[-1] != grading.until:
            continue
        worse = grading.answer == Answered.Answer.PROGRESSING
        calls["Arcuate's verdict"].append((worse, analysis.verdict.state == "progressing"))
        for method in analysis.fields.main.methods:
            if method.worsening is not None:
                calls[method.title].append((worse, method.worsening))
    checks = []
    for title, pairs in calls.items():
        graded, called = np.array(pairs).T
        if graded.any() and not graded.all():
            checks.append(MethodCheck(title, int(graded.sum()), int((~graded).sum()), *rates(graded, called)))
    return checks
