from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView
from rest_framework.routers import APIRootView, DefaultRouter

from clinic.accounts.roles import EVERY_ROLE
from clinic.api import token_page, views


class Root(APIRootView):
    roles = EVERY_ROLE


class Schema(SpectacularAPIView):
    roles = EVERY_ROLE


class Docs(SpectacularSwaggerSplitView):
    roles = EVERY_ROLE
    url_name = "api:schema"


router = DefaultRouter()
router.APIRootView, router.include_format_suffixes = Root, False
for viewset in (
    views.Patients,
    views.Assessments,
    views.Eyes,
    views.Exams,
    views.Uploads,
    views.Jobs,
    views.Results,
    views.Gradings,
):
    router.register(viewset.__name__.lower(), viewset, viewset.__name__.lower())

app_name = "api"
urlpatterns = [
    path("api/v1/", include(router.urls)),
    path("api/v1/schema/", Schema.as_view(), name="schema"),
    path("api/v1/docs/", Docs.as_view(), name="docs"),
    path("tokens/", token_page.page, name="tokens"),
    path("tokens/<int:pk>/revoke/", token_page.revoke, name="revoke"),
]
