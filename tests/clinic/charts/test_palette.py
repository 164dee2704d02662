import re

from django.conf import settings

from clinic.charts.markup import element, text


def test_stylesheets_take_every_colour_from_the_tokens():
    tokens = settings.ASSETS / "static" / "tokens.css"
    for sheet in set(tokens.parent.rglob("*.css")) - {tokens}:
        assert not re.findall(r":[^;{}]*#[0-9a-f]{3,8}\b[^{]*[;}]", sheet.read_text()), sheet.name


def test_text_stays_text_in_a_picture():
    drawn = element("g", text(1.234, 0, "<b>&"), aria_label='"', stroke=None)
    assert drawn == '<g aria-label="&quot;"><text x="1.23" y="0">&lt;b&gt;&amp;</text></g>'
