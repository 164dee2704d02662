"""The visual-field report, the single-test page and the cohort page."""
