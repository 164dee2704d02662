"""What the registry's pages show."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from clinic.analysis import evidence, registry
from clinic.analysis.models import ModelValidation, ModelVersion
from clinic.charts import validation as figures
from clinic.grading import grades, training
from clinic.jobs.models import Job
from ml.models.cards import Card
from ml.models.catalogue import get_model
from ml.training.dataset import MIN_EYES_TO_VALIDATE
from ml.training.validation import SPECIFICITIES, Validation, compare


@dataclass(frozen=True)
class Summary:
    version: ModelVersion
    card: Card
    validation: ModelValidation | None
    report: Validation | None
    in_use: bool
    why_not_activate: str

    @property
    def title(self) -> str:
        return get_model(self.version.model).title

    @property
    def runs_on_real_patients(self) -> bool:
        return evidence.runs_on_real_patients(self.card)


def summary(version: ModelVersion) -> Summary:
    validation = registry.validations_of(version).first()
    report = validation and registry.report_of(validation)
    in_use = registry.active_version(version.model).label == version.label
    return Summary(
        version, registry.card_of(version), validation, report, in_use, registry.why_not_activate(version)
    )


def _summaries(name: str) -> list[Summary]:
    return [summary(version) for version in registry.versions_of(name)]


def _jobs(name: str, **params: object) -> list[Job]:
    """Those under way, and the newest if it failed."""
    lookups = {f"params__{key}": value for key, value in {"model": name, **params}.items()}
    recent = Job.objects.filter(kind__in=(training.TRAIN, training.VALIDATE), **lookups).order_by("-pk")[:20]
    return [
        j
        for i, j in enumerate(recent)
        if j.status in Job.UNFINISHED or (not i and j.status == Job.Status.FAILED)
    ]


def model_page(name: str) -> dict[str, Any]:
    model = get_model(name)
    return {
        "model": model,
        "question": grades.Question(model.question),
        "versions": _summaries(name),
        "jobs": _jobs(name),
        "tally": [(grades.Answer(answer).label, n) for answer, n in grades.tally(model.question).items()],
    }


def _fold_means(report: Validation) -> list[tuple[float, float]]:
    """The mean and SD over the folds of their accuracy, loss and AUC."""
    table = np.array([(fold.accuracy, fold.loss, fold.auc) for fold in report.folds], float)
    return [(float(np.nanmean(column)), float(np.nanstd(column, ddof=1))) for column in table.T]


def version_page(version: ModelVersion) -> dict[str, Any]:
    this = summary(version)
    context: dict[str, Any] = {
        "this": this,
        "card": this.card,
        "model": get_model(version.model),
        "retired": registry.is_retired(version),
        "jobs": _jobs(version.model, version=version.label),
        "eyes_needed": MIN_EYES_TO_VALIDATE,
    }
    if report := this.report:
        others = [other for other in _summaries(version.model) if other.version.label != version.label]
        context |= {
            "report": report,
            "at_specificity": list(zip(SPECIFICITIES, report.sensitivity_at, strict=True)),
            "specificities": SPECIFICITIES,
            "roc": figures.roc(report),
            "precision_recall": figures.precision_recall(report),
            "calibration": figures.calibration(report),
            "spread": figures.spread(report),
            "fold_rocs": figures.fold_rocs(report),
            "fold_means": _fold_means(report),
            "comparisons": [(o, *found) for o in others if o.report and (found := compare(report, o.report))],
        }
    return context
