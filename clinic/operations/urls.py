from django.urls import path

from clinic.operations import trail, views

app_name = "operations"
urlpatterns = [
    path("status/", views.status, name="status"),
    path("status/retry/", views.retry, name="retry"),
    path("status/backup/", views.start, {"kind": "backup"}, name="backup"),
    path("status/verify/", views.start, {"kind": "verify"}, name="verify"),
    path("audit/", trail.page, name="trail"),
    path("audit/<uuid:key>/", trail.page, name="patient_trail"),
    path("whole-record/<uuid:key>/", views.erase, name="erase"),
    path("whole-record/<uuid:key>/export/", views.export, name="export"),
]
