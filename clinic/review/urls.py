from django.urls import path

from clinic.review.pages import (
    clinical_import,
    cohort,
    compare,
    field_report,
    field_test,
    oct_report,
    referrals,
    screening_list,
    screening_score,
    service_audit,
    worklist,
)
from clinic.review.pages.diagnosis import views as diagnosis
from clinic.review.pages.edits import views as edits
from clinic.review.pages.overview import views as overview

app_name = "review"
urlpatterns = [
    path("worklist/", worklist.worklist, name="worklist"),
    path("worklist/csv/", worklist.as_csv, name="worklist_csv"),
    path("worklist/views/", worklist.save_view, name="save_view"),
    path("search/", worklist.search, name="search"),
    path("patients/<uuid:key>/", overview.overview, name="overview"),
    path("patients/<uuid:key>/models/", overview.models, name="models"),
    path("patients/<uuid:key>/signed/<int:pk>/", overview.signed, name="signed"),
    path("patients/<uuid:key>/measurements/", edits.measurements, name="measurements"),
    path("patients/<uuid:key>/treatments/", edits.treatment, name="treatment"),
    path("patients/<uuid:key>/clinician/", edits.clinician, name="clinician"),
    path("patients/<uuid:key>/refer/", referrals.refer, name="refer"),
    path("referrals/", referrals.referrals, name="referrals"),
    path("referrals/<int:pk>/answer/", referrals.answer, name="answer_referral"),
    path("referrals/<int:pk>/withdraw/", referrals.withdraw, name="withdraw_referral"),
    path("eyes/<int:pk>/compare/", compare.compare, name="compare"),
    path("eyes/<int:pk>/baseline/", edits.baseline, name="baseline"),
    path("eyes/<int:pk>/details/", edits.details, name="details"),
    path("exams/<int:pk>/leave-out/", edits.leave_out, name="leave_out"),
    path("treatments/<int:pk>/stop/", edits.stop, name="stop"),
    path("treatments/<int:pk>/keep-baselines/", edits.keep_baselines, name="keep_baselines"),
    path("entries/<slug:kind>/<int:pk>/remove/", edits.remove, name="remove"),
    path("clinical-data/", clinical_import.import_clinical, name="import_clinical"),
    path("eyes/<int:pk>/fields/", field_report.field_report, name="field_report"),
    path("fields/<int:pk>/", field_test.field_test, name="field_test"),
    path("cohort/", cohort.cohort, name="cohort"),
    path("cohort/audit/", service_audit.service_audit, name="cohort_audit"),
    path("eyes/<int:pk>/oct/", oct_report.oct_report, name="oct_report"),
    path("exams/<int:pk>/image.png", oct_report.image, name="image"),
    path("eyes/<int:pk>/diagnosis/", diagnosis.diagnosis, name="diagnosis"),
    path("exams/<int:pk>/crop/", diagnosis.crop, name="crop"),
    path("exams/<int:pk>/heatmap-rating/", diagnosis.rate_heatmap, name="rate_heatmap"),
    path("eyes/<int:pk>/screening/", screening_score.screening_score, name="screening_score"),
    path("screening/", screening_list.referral_list, name="screening_list"),
    path("screening/csv/", screening_list.referral_csv, name="screening_csv"),
    path("screening/upload/", screening_list.upload, name="screening_upload"),
    path("screening/uploads/<int:pk>/", screening_list.referral_list, name="health_check"),
    path("screening/uploads/<int:pk>/csv/", screening_list.referral_csv, name="health_check_csv"),
]
