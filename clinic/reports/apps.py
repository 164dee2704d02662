from django.apps import AppConfig


class ReportsConfig(AppConfig):
    name = "clinic.reports"
    label = "outputs"  # tables and backups carry it
    verbose_name = "Reports"
