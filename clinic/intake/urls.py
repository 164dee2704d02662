from django.urls import path

from clinic.intake.views import confirm, documents, patients, queue, uploads

app_name = "intake"
urlpatterns = [
    path("upload/", uploads.upload, name="upload"),
    path("uploads/<int:pk>/", uploads.batch, name="batch"),
    path("uploads/<int:pk>/change/", uploads.change_batch, name="change_batch"),
    path("files/<int:pk>/", uploads.file, name="file"),
    path("files/<int:pk>/change/", uploads.change_file, name="change_file"),
    path("files/<int:pk>/link/", queue.link, name="link"),
    path("files/<int:pk>/place/", documents.place, name="place"),
    path("files/<int:pk>/pages/<int:number>/", documents.loose_page, name="loose_page"),
    path("waiting/", queue.queue, name="queue"),
    path("waiting/<int:pk>/", queue.decide, name="decide"),
    path("waiting/<int:pk>/confirm/", confirm.confirm, name="confirm"),
    path("waiting/<int:pk>/page/", confirm.picture, name="confirm_picture"),
    path("patients/", patients.patient_list, name="patients"),
    path("patients/<uuid:key>/files/", patients.record, name="record"),
    path("patients/<uuid:key>/details/", patients.correct_details, name="details"),
    path("patients/<uuid:key>/merge/", patients.merge, name="merge"),
    path("corrections/<int:pk>/reverse/", patients.reverse_correction, name="reverse"),
    path("exams/<int:pk>/correct/", patients.correct, name="correct"),
    path("exams/<int:pk>/original/", documents.original, name="original"),
    path("exams/<int:pk>/printout/", documents.printout, name="printout"),
    path("exams/<int:pk>/document/", documents.document, name="document"),
    path("exams/<int:pk>/document/<int:number>/", documents.page, name="page"),
    path("exams/<int:pk>/transcribe/<slug:what>/", documents.transcribe, name="transcribe"),
    path("exams/<int:pk>/maps/", documents.maps, name="maps"),
]
