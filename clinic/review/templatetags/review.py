from django import template

from clinic.records import clinical
from ml.assessment.results import ATTENTION_LABELS, REVIEW_LABELS
from ml.verdict.wording import chance_text

register = template.Library()
register.filter("with_unit", clinical.shown)
register.filter("chance", chance_text)


@register.filter
def review_label(review: str) -> str:
    return REVIEW_LABELS[review]


@register.filter
def level_label(level: str) -> str:
    return ATTENTION_LABELS.get(level, "Note")
