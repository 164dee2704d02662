"""The evidence rules: what a model's output may be used for, and what is said beside it."""

from dataclasses import dataclass

from clinic.analysis import registry
from clinic.analysis.models import ModelValidation, ModelVersion
from ml.models.cards import Card, Estimate, Figure, LikelihoodRatio
from ml.training.metrics import interval_of

NOT_RUN = (
    "This model was trained on simulated eyes only, so it is not run on real patients. To use it, grade the "
    "clinic's own eyes under Grading; an admin can then train and activate it under Models."
)
NOT_CHECKED = "This model was not checked at this clinic, so no likelihood ratio is given."
SIMULATED_PATIENT = "This patient is simulated: the scores and likelihood ratios are a demonstration."
TRAINING_NOTES = {
    "real": "",
    "published": "It uses the published coefficients, which hold for the study's device.",
    "simulated change": (
        "This is a change score, not a probability: the network was trained on simulated eyes. "
        "It does not feed the verdict."
    ),
    "simulated diagnosis": "The model was trained on simulated eyes.",
}


@dataclass(frozen=True, kw_only=True)
class Showing:
    runs: bool
    notes: tuple[str, ...]  # to be printed beside every score, or in its place
    warning: str = ""  # the clinic's own validation went against it
    figures: tuple[Figure, ...] = ()  # held-out results that may be quoted
    likelihood_ratios: tuple[LikelihoodRatio, ...] = ()
    validation: ModelValidation | None = None

    def likelihood_ratio(self, probability: float | None) -> Estimate | None:
        if probability is None or not self.likelihood_ratios:
            return None
        return self.likelihood_ratios[int(interval_of(probability))].ratio


def runs_on_real_patients(card: Card) -> bool:
    return card.evidence != "simulated diagnosis"


def showing(version: ModelVersion, *, simulated_patient: bool) -> Showing:
    card = registry.card_of(version)
    if not simulated_patient and not runs_on_real_patients(card):
        return Showing(runs=False, notes=(NOT_RUN,))
    validations = registry.validations_of(version)
    validation = (validations if simulated_patient else validations.filter(simulated=False)).first()
    report = validation and registry.report_of(validation)
    ratios: tuple[LikelihoodRatio, ...] = ()
    if simulated_patient:
        note, ratios = SIMULATED_PATIENT, (report or card).likelihood_ratios
    elif report:
        note = f"It was checked on {report.eyes} of this clinic's graded eyes: AUC {report.auc}."
        ratios = report.likelihood_ratios if report.beats_baseline else ()
    else:
        note = NOT_CHECKED
    return Showing(
        runs=True,
        notes=tuple(filter(None, [TRAINING_NOTES[card.evidence], note])),
        warning=f"On this clinic's graded eyes: {report.conclusion}"
        if report and not report.beats_baseline
        else "",
        figures=card.results if simulated_patient or card.evidence == "real" else (),
        likelihood_ratios=ratios,
        validation=validation,
    )
