"""The report as plain text, to paste into a letter."""

from clinic.records.tags import day
from clinic.reports.direction import kept_in_order
from clinic.reports.eye_report import EyeReport
from clinic.reports.report import Report


def _eye_lines(eye: EyeReport) -> list[str]:
    verdict = " ".join((f"{eye.name}: {eye.conclusion}.", *eye.reasons))
    facts = [("Attention", eye.attention_label), *eye.facts]
    return [verdict, *(f"{name}: {text.rstrip('.')}." for name, text in facts)]


def letter(report: Report) -> str:
    """The summary, which starts with its patient so that a paste into the wrong letter shows.

    It has no outlook: letters are copied to patients, and whether to tell them is the clinician's choice.
    """
    contents = report.contents
    findings = [f"* {line.eyes}, {line.level}. {line.title}. {line.text}" for line in contents.findings]
    paragraphs = [
        [
            f"{contents.title}, {day(report.issued.date(), report.clinic)}",
            f"{contents.name}, {contents.identity}",
        ],
        [contents.attention_text, *findings],
        *map(_eye_lines, contents.eyes),
        [f"{name}: {text}" for name, text in contents.next_steps],
        [contents.status],
    ]
    text = "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
    # Some record systems drop a true minus sign, which would turn loss into gain.
    return kept_in_order(text.replace("−", "-"))
