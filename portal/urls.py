from django.contrib.auth.views import LogoutView
from django.urls import include, path

from portal.api.own_metrics import OwnMetrics
from portal.views import (
    admin_access,
    changes,
    claims,
    cpus,
    devices,
    drivers,
    findings,
    front,
    matrix,
    metrics,
    overview,
    reports,
    scans,
    search,
    subjects,
    waivers,
    webhooks,
)

cluster_pages = [
    path("", overview.overview, name="overview"),
    path("findings/", findings.finding_list, name="findings"),
    path("findings/<int:id>/", findings.finding_detail, name="finding"),
    path("findings/<int:id>/waive/", waivers.waive, name="waive"),
    path("waivers/", waivers.waiver_list, name="waivers"),
    path("waivers/<int:id>/revoke/", waivers.revoke, name="revoke-waiver"),
    path("changes/", changes.change_list, name="changes"),
    path("reports/", reports.schedule_list, name="reports"),
    path("reports/new/", reports.edit_schedule, name="new-schedule"),
    path("reports/next-runs/", reports.next_runs, name="next-runs"),
    path("reports/<int:id>/", reports.edit_schedule, name="schedule"),
    path("reports/<int:id>/preview/", reports.preview, name="preview-report"),
    path("reports/<int:id>/send/", reports.send_now, name="send-report"),
    path("reports/<int:id>/delete/", reports.delete_schedule, name="delete-schedule"),
    path("webhooks/", webhooks.webhook_list, name="webhooks"),
    path("webhooks/<int:id>/", webhooks.change_webhook, name="change-webhook"),
    path("rules/", findings.rule_list, name="rules"),
    path("matrix/", matrix.matrix, name="matrix"),
    path("subjects/<slug:key>/", subjects.subject_detail, name="subject"),
    path("subjects/<slug:key>/why/", subjects.why, name="why"),
    path("drivers/", drivers.driver_list, name="drivers"),
    path("drivers/<str:name>/", drivers.driver_detail, name="driver"),
    path("admin-access/", admin_access.admin_timeline, name="admin-access"),
    path("admin-access/namespaces/", admin_access.admin_namespaces, name="admin-namespaces"),
    path("devices/", devices.device_list, name="devices"),
    path("devices/<slug:key>/", devices.device_detail, name="device"),
    path("claims/", claims.claim_list, name="claims"),
    path("claims/<slug:key>/", claims.claim_detail, name="claim"),
    path("cpus/", cpus.cpu_placement, name="cpus"),
    path("metrics/", metrics.metric_charts, name="metrics"),
    path("scans/", scans.scan_list, name="scans"),
    path("scans/<int:id>/", scans.scan_detail, name="scan"),
    path("scans/start/", scans.start_scan, name="start-scan"),
    path("scans/progress/", scans.progress, name="scan-progress"),
    path("search/", search.search, name="search"),
]

handler404 = front.not_found

urlpatterns = [
    path("", front.cluster_list, name="front"),
    path("sign-in/", front.sign_in, name="sign-in"),
    path("sign-in/<slug:secret>/", front.follow_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("clusters/<slug:slug>/", include(cluster_pages)),
    path("metrics", OwnMetrics.as_view()),
    path("api/", include("portal.api.urls")),
]
