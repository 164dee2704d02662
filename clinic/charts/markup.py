"""Building SVG that stands inside a page or a PDF, with nothing to fetch."""

from base64 import b64encode
from collections.abc import Iterable
from html import escape

from django.utils.safestring import SafeString

NOTHING = SafeString("")


def joined(parts: Iterable[str]) -> SafeString:
    """Elements and text, one after another. Text is escaped."""
    return SafeString("".join([part if isinstance(part, SafeString) else escape(part) for part in parts]))


def _attribute(name: str, value: object) -> str:
    written = f"{round(value, 2):g}" if isinstance(value, float) else escape(str(value))
    return f' {name.rstrip("_").replace("_", "-")}="{written}"'


def element(name: str, /, *children: str, **attributes: object) -> SafeString:
    """One element. `stroke_width` is written stroke-width, `class_` class, and None is left out.

    Unlike `format_html`, this is quick enough for the thousands of elements in a long field report.
    """
    written = "".join([_attribute(key, value) for key, value in attributes.items() if value is not None])
    return SafeString("".join(("<", name, written, ">", joined(children), "</", name, ">")))


def path(shape: str, *children: str, **attributes: object) -> SafeString:
    return element("path", *children, d=shape, **attributes)


def text(x: float, y: float, *words: str, **attributes: object) -> SafeString:
    return element("text", *words, x=x, y=y, **attributes)


def svg(
    parts: Iterable[str], label: str, box: str, css: str, *, role: str = "img", **attributes: object
) -> SafeString:
    """A whole picture, whose `label` is read out in its place."""
    style = {"font_family": "Helvetica, Arial, sans-serif", "text_anchor": "middle"} | attributes
    namespace = "http://www.w3.org/2000/svg"
    return element(
        "svg", *parts, xmlns=namespace, class_=css, viewBox=box, role=role, aria_label=label, **style
    )


def png_url(png: bytes) -> str:
    return f"data:image/png;base64,{b64encode(png).decode()}"
