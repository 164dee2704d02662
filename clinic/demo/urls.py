from django.urls import path

from clinic.demo import views

app_name = "demo"
urlpatterns = [
    path("demo/", views.start, name="start"),
    path("demo/graded/", views.more_graded, name="more_graded"),
    path("demo/samples/<str:name>", views.sample, name="sample"),
]
