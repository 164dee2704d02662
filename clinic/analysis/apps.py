import os

from django.apps import AppConfig

from ml.exams import ANALYSED_KINDS


class AnalysisConfig(AppConfig):
    name = "clinic.analysis"

    def ready(self) -> None:
        from clinic.analysis import model_jobs, progression, results
        from clinic.records import revisions

        # Read when torch loads. Idle threads that spin make a network ten times slower on a busy machine.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
        revisions.listeners.append(results.on_change)
        results.register(
            results.Kind(
                progression.KIND,
                "clinic.analysis.progression.compute",
                progression.version,
                results.with_exams(kind__in=ANALYSED_KINDS),
            )
        )
        model_jobs.register()
