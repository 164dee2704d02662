from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from clinic.accounts import audit
from clinic.accounts.roles import person_of
from clinic.jobs import queueing
from clinic.jobs.models import Job


@admin.register(Job)
class JobAdmin(admin.ModelAdmin):
    list_display = ["__str__", "queue", "status", "attempts", "created_at", "finished_at", "message"]
    list_filter = ["status", "queue"]
    show_full_result_count = False
    actions = ["retry"]

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Job | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Job | None = None) -> bool:
        return False

    @admin.action(description="Retry, if failed")
    def retry(self, request: HttpRequest, chosen: QuerySet) -> None:
        count = queueing.retry(chosen)
        audit.record(person_of(request), "changed", "jobs retried", count=count)
        self.message_user(request, f"Queued again: {count}.")
