from django import template

from clinic.demo import people

register = template.Library()


@register.simple_tag
def sample_files() -> dict[str, str]:
    from clinic.demo.sample_files import SAMPLES

    return {name: sample.shows for name, sample in SAMPLES.items()}


@register.simple_tag
def sign_ins() -> dict[str, object]:
    return {"password": people.PASSWORD, "people": people.PEOPLE}
