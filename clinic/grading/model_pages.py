"""What the registry's pages show."""

from dataclasses import dataclass

import numpy as np

from clinic.analysis import evidence, registry
from clinic.analysis.models import ModelValidation, ModelVersion
from clinic.charts import validation as figures
from clinic.grading import grades, training
from clinic.jobs.models import Job
from ml.models.cards import Card, Estimate
from ml.models.catalogue import MODELS
from ml.models.contract import Model
from ml.training.dataset import MIN_EYES_TO_VALIDATE
from ml.training.metrics import Comparison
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
        return MODELS[self.version.model].title

    @property
    def runs_on_real_patients(self) -> bool:
        return evidence.runs_on_real_patients(self.card)


def summary(version: ModelVersion) -> Summary:
    validation = registry.validations_of(version).first()
    report = registry.report_of(validation) if validation else None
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


@dataclass(frozen=True)
class ModelPage:
    model: Model
    question: grades.Question
    versions: list[Summary]
    jobs: list[Job]
    tally: list[tuple[str, int]]


def model_page(name: str) -> ModelPage:
    model = MODELS[name]
    question = grades.Question(model.question)
    return ModelPage(model, question, _summaries(name), _jobs(name), grades.tally(question))


def _fold_means(report: Validation) -> list[tuple[float, float]]:
    """The mean and SD over the folds of their accuracy, loss and AUC."""
    table = np.array([(fold.accuracy, fold.loss, fold.auc) for fold in report.folds], float)
    return [(float(np.nanmean(column)), float(np.nanstd(column, ddof=1))) for column in table.T]


@dataclass(frozen=True)
class ValidationFigures:
    roc: figures.Figure
    precision_recall: figures.Figure
    calibration: figures.Figure
    spread: figures.Figure
    fold_rocs: figures.Figure
    fold_means: list[tuple[float, float]]
    at_specificity: list[tuple[float, Estimate]]
    comparisons: list[tuple[Summary, Comparison, int]]  # with each other version, on so many exams


@dataclass(frozen=True)
class VersionPage:
    this: Summary
    card: Card
    model: Model
    retired: bool
    jobs: list[Job]
    report: Validation | None
    figures: ValidationFigures | None
    eyes_needed: int = MIN_EYES_TO_VALIDATE
    specificities: tuple[float, ...] = SPECIFICITIES


def _figures(version: ModelVersion, report: Validation) -> ValidationFigures:
    others = [other for other in _summaries(version.model) if other.version.label != version.label]
    return ValidationFigures(
        roc=figures.roc(report),
        precision_recall=figures.precision_recall(report),
        calibration=figures.calibration(report),
        spread=figures.spread(report),
        fold_rocs=figures.fold_rocs(report),
        fold_means=_fold_means(report),
        at_specificity=list(zip(SPECIFICITIES, report.sensitivity_at, strict=True)),
        comparisons=[(o, *found) for o in others if o.report and (found := compare(report, o.report))],
    )


def version_page(version: ModelVersion) -> VersionPage:
    this = summary(version)
    return VersionPage(
        this=this,
        card=this.card,
        model=MODELS[version.model],
        retired=registry.is_retired(version),
        jobs=_jobs(version.model, version=version.label),
        report=this.report,
        figures=_figures(version, this.report) if this.report else None,
    )
