"""Values out of an XML export, with errors that name the element."""

import datetime as dt
from collections.abc import Callable
from math import inf
from typing import TypeVar
from xml.etree.ElementTree import Element

from clinic.readers import cells, dates
from clinic.readers.cells import BadValue, quoted
from clinic.readers.contents import DateOrder

T = TypeVar("T")


def text(node: Element, *paths: str) -> str:
    """The text at the first of these paths that has any."""
    return next(filter(None, (cells.clean(node.findtext(path) or "") for path in paths)), "")


def value(node: Element, path: str, parse: Callable[[str], T]) -> T:
    found = text(node, path)
    try:
        return parse(found)
    except BadValue as why:
        name = path.rsplit("/", 1)[-1]
        raise BadValue(f"{name} {quoted(found)} {why}" if found else f"{name} is missing") from None


def number(node: Element, path: str, low: float = -inf, high: float = inf) -> float | None:
    return value(node, path, lambda found: cells.within(cells.number(found), low, high))


def date(node: Element, path: str, order: DateOrder) -> dt.date:
    return value(node, path, lambda found: dates.parse(found, order))


def birth_date(node: Element, path: str, order: DateOrder) -> dt.date | None:
    return value(node, path, lambda found: dates.birth_date(found, order))


def date_order(root: Element, stated: DateOrder | None) -> DateOrder:
    found = ((node.tag, node.text or "") for node in root.iter() if "date" in node.tag.lower())
    return dates.settle_order(found, stated)
