"""A reviewer's outcome for an eye. It and the judgement come from one choice, so they always agree."""

from ml.verdict.results import State

# Something other than glaucoma explains the tests, which therefore cannot tell whether that is stable.
CAUSES = {"cataract": "Cataract", "artefact": "Artefact", "other_disease": "Other disease"}
STATE_OF_A_CAUSE: State = "too_early"

OUTCOMES = {"stable": "Stable", "uncertain": "Uncertain", "worse": "Worse", **CAUSES}
_OF_STATE = {"no_change": "stable", "too_early": "uncertain", "suspect": "uncertain", "progressing": "worse"}


def outcome_of(choice: str) -> str:
    """The outcome that a verdict or a cause stands for. Empty for no choice."""
    return _OF_STATE.get(choice, choice)


def state_of(choice: str) -> str:
    """The judgement that a verdict or a cause stands for."""
    return STATE_OF_A_CAUSE if choice in CAUSES else choice
