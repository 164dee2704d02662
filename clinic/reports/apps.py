from django.apps import AppConfig


class ReportsConfig(AppConfig):
    name = "clinic.reports"
    label = "outputs"  # tables and backups carry it
    verbose_name = "Reports"

    def ready(self) -> None:
        from clinic.analysis import chores, jobs
        from clinic.analysis.models import Job
        from clinic.records import merging
        from clinic.reports.models import ResearchExport

        # An archive that does not answer must not hold up today's verdicts.
        bulk = str(Job.Queue.BULK)
        jobs.register(jobs.Kind("send report", f"{self.name}.sending.run", bulk))
        jobs.register(jobs.Kind("research export", f"{self.name}.research_jobs.run", bulk, time_limit_s=3600))
        merging.follow("outputs.Delivery", "patient")
        chores.CHORES.append(ResearchExport.forget_the_old)
