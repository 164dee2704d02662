"""Pictures that stand inside a page or a PDF, with nothing to fetch."""

from base64 import b64encode

from django.utils.html import escape
from django.utils.safestring import SafeString, mark_safe


def svg(body: str, label: str, box: str, css: str, *, font_size: int, fill: str) -> SafeString:
    """Only `label` is escaped."""
    return mark_safe(
        f'<svg xmlns="http://www.w3.org/2000/svg" class="{css}" viewBox="{box}" role="img" '
        f'aria-label="{escape(label)}" font-family="Helvetica, Arial, sans-serif" font-size="{font_size}" '
        f'text-anchor="middle" fill="{fill}">{body}</svg>'
    )


def png_url(png: bytes) -> str:
    return f"data:image/png;base64,{b64encode(png).decode()}"
