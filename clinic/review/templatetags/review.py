from django import template

from clinic.records import clinical

register = template.Library()
register.filter("with_unit", clinical.shown)
