from django.apps import AppConfig


class ReviewConfig(AppConfig):
    name = "clinic.review"

    def ready(self) -> None:
        from clinic.analysis import chores, jobs, results
        from clinic.analysis.models import Job
        from clinic.grading import viewers
        from clinic.records import merging, revisions
        from clinic.review import worklist_rows
        from clinic.review.screening import early, scoring

        merging.follow("review.SignOff", "patient")
        revisions.listeners.append(worklist_rows.on_change)
        results.listeners.append(worklist_rows.on_result)
        jobs.register(
            jobs.Kind("cohort", "clinic.review.cohort_summary.run", str(Job.Queue.BULK), time_limit_s=1800)
        )
        for kind, function in (("picture", "pictures"), ("rnfl", "scans"), ("field", "fields")):
            viewers.VIEWERS[kind] = f"clinic.review.pages.blinded.{function}"
        results.register(
            results.Kind(scoring.KIND, f"{scoring.__name__}.compute", scoring.version, scoring.applies)
        )
        jobs.register(jobs.Kind(scoring.MANY, f"{scoring.__name__}.run_many"))
        jobs.register(jobs.Kind(early.JOB, f"{early.__name__}.run", "models", 900))
        chores.CHORES.append(early.tidy)
        results.listeners.append(scoring.on_result)
        revisions.listeners.append(scoring.on_change)
