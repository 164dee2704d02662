"""The template tag that places a Plotly figure, which every page has without loading it."""

from typing import TYPE_CHECKING

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

if TYPE_CHECKING:
    from clinic.charts.plots import Figure

register = template.Library()


@register.simple_tag
def plot(figure: "Figure", description: str, height: int = 260) -> SafeString:
    """Leave room for a figure, which arcuate.js draws when it nears the screen."""
    return format_html(
        '<div class="plot" role="img" aria-label="{}" style="height:{}px" data-figure="{}"></div>',
        description,
        height,
        figure.as_json(),
    )
