"""Asking the service a question: the rows that answer, the filters, and the audit."""
