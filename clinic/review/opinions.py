"""The methods behind the overview's one answer."""

from dataclasses import dataclass

from clinic.review.field_wording import why_no_events
from ml.fields.analysis import SeriesResult
from ml.verdict.analysis import EyeAnalysis

WORSE = ("progressing", "suspect")
EVENTS = {
    "none": "No repeated worsening of three or more points.",
    "possible": "Possible progression: three or more points are worse on two fields in a row.",
    "likely": "Likely progression: three or more points are worse on three fields in a row.",
}
IN_A_SENTENCE = {"Event analysis": "event analysis", "RNFL trend": "the RNFL trend"}


@dataclass(frozen=True)
class Opinion:
    title: str
    text: str
    worsening: bool | None = None  # None: cannot tell, or not a question of worsening
    url: str = ""


def _series(analysis: EyeAnalysis) -> list[SeriesResult]:
    """The field series that the verdict rests on."""
    counted = {evidence.series for evidence in analysis.verdict.evidence}
    return [series for series in analysis.fields.series if series.current and series.kind.label in counted]


def _others(analysis: EyeAnalysis) -> list[Opinion]:
    """Methods that have no part in a series' "n of 6"."""
    found = []
    if events := analysis.events:
        if why := why_no_events(analysis):
            found.append(Opinion("Event analysis", f"{why}."))
        elif len(events.visits) == 1:
            found.append(Opinion("Event analysis", "It needs a second field after the two baselines."))
        else:
            found.append(Opinion("Event analysis", EVENTS[events.alert], events.alert != "none"))
    if (scans := analysis.oct.latest) and scans.global_criterion is not None:
        shows = bool(scans.global_criterion or scans.any_sector_criterion)
        where = "The global mean" if scans.global_criterion else "A sector" if shows else "No region"
        found.append(Opinion("RNFL trend", f"{where} thins significantly, faster than 1 µm a year.", shows))
    return found


def of_methods(analysis: EyeAnalysis) -> list[Opinion]:
    every = _series(analysis)
    return [
        Opinion(f"{m.title}, {series.kind.label}" if every[1:] else m.title, m.why, m.worsening)
        for series in every
        for m in series.methods
    ] + _others(analysis)


def tally(analysis: EyeAnalysis) -> str:
    """Each series in the field report's words, then the other methods by name. Empty if none can tell."""
    every = _series(analysis)
    parts = [
        f"{series.summary} on {series.kind.label}" if every[1:] else series.summary
        for series in every
        if any(method.worsening is not None for method in series.methods)
    ]
    for other in (other for other in _others(analysis) if other.worsening is not None):
        verb = "does" if other.worsening else "does not"
        parts.append(f"{IN_A_SENTENCE[other.title]} {verb}{'' if parts else ' show worsening'}")
    return "; ".join(parts)


def differ(state: str, opinions: list[Opinion]) -> bool:
    """Whether any opinion goes against the verdict."""
    return any(opinion.worsening == (state not in WORSE) for opinion in opinions)


def model_dissent(state: str, opinions: list[Opinion]) -> str:
    worse = state in WORSE
    titles = [opinion.title for opinion in opinions if opinion.worsening == (not worse)]
    seen = "no worsening seen" if worse else "worsening seen"
    return f"{', '.join(titles)}: {seen}." if titles else ""
