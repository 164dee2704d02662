from django.apps import AppConfig

MORE_GRADED = "demo-graded"


class DemoConfig(AppConfig):
    name = "clinic.demo"

    def ready(self) -> None:
        from clinic.analysis import jobs
        from clinic.analysis.models import Job

        jobs.register(jobs.Kind(MORE_GRADED, f"{self.name}.more_graded.run", str(Job.Queue.TRAINING), 900))
